// One process runs all flows, so that they share a browser and a build of the server.

import "./layout";
import "./shell";
import "./tables";
import "./explore";
import "./sql";
