// Builds src into dist, which the Go package embeds, or into the directory that is given.

import { copyFile, readdir, readFile, writeFile } from "node:fs/promises";
import { argv } from "node:process";

import { build } from "esbuild";

const out = argv[2] ?? "dist";
const { metafile } = await build({
  entryPoints: { console: "src/main.ts" },
  outdir: out,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome120", "firefox135", "safari18.4"],
  banner: { js: "/* Built from internal/console/src. The libraries' licences are in licenses.txt. */" },
  metafile: true,
});
await copyFile("src/icon.svg", `${out}/icon.svg`);

const libraries = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
);
const notices = [];
for (const dir of [...new Set(libraries)].sort()) {
  const licence = (await readdir(dir)).find((file) => /^licen[cs]e/i.test(file));
  if (!licence) throw new Error(`${dir} has no licence file`);
  notices.push(`${dir.replace(/.*node_modules\//, "")}\n\n${(await readFile(`${dir}/${licence}`, "utf8")).trim()}\n`);
}
await writeFile(`${out}/licenses.txt`, notices.join(`\n${"-".repeat(80)}\n\n`));
