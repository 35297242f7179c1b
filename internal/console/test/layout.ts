import assert from "node:assert/strict";
import { test } from "node:test";

import { layOut } from "../src/tables/layout";

test("keys are ordered by their type, and only files that overlap are stacked", () => {
  const ascending = {
    Int64: ["-5", "10", "9007199254740992", "9007199254740993"],
    Float64: ["-Inf", "2.5", "1e+21", "+Inf"],
    Timestamp: ["00Z", "00.5Z", "00.55Z", "01Z"].map((second) => `2026-01-31T00:00:${second}`),
    String: ["", "10", "9", "a"],
  };
  for (const [type, keys] of Object.entries(ascending)) {
    const file = (min: number, max: number) => ({ name: "", rows: 1, bytes: 1, min: keys[min]!, max: keys[max]! });
    const layout = layOut([file(3, 3), file(0, 2), file(1, 1)], type, 1);
    const [last, first, inner] = layout.blocks;
    assert.deepEqual(layout.keys, keys);
    assert.deepEqual([last!.bottom, first!.bottom, inner!.bottom], [0, 0, first!.height]);
    assert.equal(first!.left + first!.width, last!.left);
  }
});
