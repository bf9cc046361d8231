#!/usr/bin/env node
// Runs the binary for this system, and ends as that does.

import { spawn } from "node:child_process";
import process from "node:process";
import { URL, fileURLToPath } from "node:url";

const system = `${process.platform}-${process.arch}`;
const binary = new URL(`binaries/${system}/rugstop${process.platform === "win32" ? ".exe" : ""}`, import.meta.url);
// Guards that one client starts share what they have seen, and only on Linux can they look past this process.
if (process.platform === "darwin") process.env.RUGSTOP_CLIENT ||= `parent ${process.ppid}`;
const child = spawn(fileURLToPath(binary), process.argv.slice(2), { stdio: "inherit" });

/** @type {NodeJS.Signals[]} */
const signals = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"];
for (const signal of signals) process.on(signal, () => child.kill(signal));

child.on("error", (error) => {
  process.stderr.write(`error: this package has no rugstop that runs on ${system} (${error.message}); use cargo\n`);
  process.exit(2);
});
child.on("exit", (code, signal) => {
  process.exitCode = code ?? 1;
  if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
});
