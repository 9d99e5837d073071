// One measurement of Graphile Worker: `node measure.js WORKLOAD URL JOBS`.
// The workloads are those of ../workloads.py, as a pipe to Python would slow every call.

import { setImmediate, setTimeout } from "node:timers/promises";

import { Logger, makeWorkerUtils, run } from "graphile-worker";

const BATCH = 1000;
const POOL_SIZE = 10;
const WARM_UP_JOBS = 10;

const [workload, connectionString, count] = process.argv.slice(2);
const jobs = Number(count);
const options = { connectionString, maxPoolSize: POOL_SIZE, logger: new Logger(() => () => {}) };
const utils = await makeWorkerUtils(options);

const query = (sql) => utils.withPgClient((client) => client.query(sql));
const seconds = () => performance.now() / 1000;
const payload = (n) => ({ user_id: n, email: `user${n}@example.com`, subject: "Welcome aboard" });
const enqueue = (n) => utils.addJob("noop", payload(n));

function enqueueMany(first, length) {
  return utils.addJobs(
    Array.from({ length }, (_, n) => ({ identifier: "noop", payload: payload(first + n) })),
  );
}

// It holds `held` jobs, counting those that run and those in its local queue.
function startWorker(held, onStart) {
  const concurrency = Math.min(24, Math.ceil(held / 5));
  const worker = {
    concurrentJobs: concurrency,
    localQueue: { size: held - concurrency },
    completeJobBatchDelay: 0,
    failJobBatchDelay: 0,
  };
  async function noop() {
    onStart();
    await setImmediate();
  }
  return run({ ...options, noHandleSignals: true, taskList: { noop }, preset: { worker } });
}

async function drain(held) {
  for (let first = 0; first < jobs; first += BATCH) {
    await enqueueMany(first, Math.min(BATCH, jobs - first));
  }
  await query("analyze");
  const allStarted = Promise.withResolvers();
  let started = 0;
  const began = seconds();
  const runner = await startWorker(held, () => ++started === jobs && allStarted.resolve());
  await allStarted.promise;
  // It deletes a job that has succeeded.
  while ((await query("select from graphile_worker._private_jobs limit 1")).rowCount) {
    await setTimeout(2);
  }
  const rate = jobs / (seconds() - began);
  await runner.stop();
  return { rate };
}

async function enqueueing(send, jobsEach, callers) {
  let calls = 0;
  async function rateOver(duration) {
    const [began, before] = [seconds(), calls];
    async function keepSending() {
      while (seconds() < began + duration) await send(++calls);
    }
    await Promise.all(Array.from({ length: callers }, keepSending));
    return (jobsEach * (calls - before)) / (seconds() - began);
  }
  await rateOver(0.1);
  return { rate: await rateOver(0.6) };
}

async function latency() {
  let started;
  const runner = await startWorker(100, () => started.resolve(performance.now()));
  await setTimeout(200);
  const latencies = [];
  for (let n = 0; n < WARM_UP_JOBS + jobs; n++) {
    started = Promise.withResolvers();
    await setTimeout(3 + 4 * Math.random());
    const sent = performance.now();
    await enqueue(n);
    latencies.push((await started.promise) - sent);
  }
  await runner.stop();
  const sorted = latencies.slice(WARM_UP_JOBS).toSorted((a, b) => a - b);
  return { median: sorted[Math.floor(jobs / 2)], p99: sorted[Math.floor(jobs * 0.99)] };
}

const WORKLOADS = {
  "drain-10": () => drain(10),
  "drain-100": () => drain(100),
  "drain-524": () => drain(524),
  "enqueue-batch": () => enqueueing((n) => enqueueMany(n * BATCH, BATCH), BATCH, 1),
  "enqueue-concurrent": () => enqueueing(enqueue, 1, 100),
  "enqueue-serial": () => enqueueing(enqueue, 1, 1),
  "latency-local": latency,
};

await utils.migrate();
console.log(JSON.stringify(await WORKLOADS[workload]()));
await utils.release();
