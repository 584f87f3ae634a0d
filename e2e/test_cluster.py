"""Jobs of several ranks, on MPICH and on Open MPI as .ci/tools installs them.

All traffic stays on loopback, or in network namespaces that a test makes.
"""
import json
import os
import pathlib
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
import unittest.mock

import support

PREFIXES = os.environ.get("GOX_TEST_MPI", f"{sys.prefix}-mpich:{sys.prefix}-openmpi").split(":")
MPICH, OPEN_MPI = (next(p for p in PREFIXES if os.path.exists(f"{p}/bin/{tool}")) for tool in ("mpichversion", "ompi_info"))
SCRIPTS = pathlib.Path(__file__).resolve().parent / "cluster"


def settings(interface):
    """Keeps both libraries, and their launchers, to one interface."""
    return {
        "HYDRA_IFACE": interface, "UCX_NET_DEVICES": interface, "UCX_TLS": "self,sm,tcp", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": interface,
        "PRTE_MCA_prte_if_include": interface, "PMIX_MCA_ptl_base_if_include": "lo",
        "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm,tcp", "OMPI_MCA_btl_tcp_if_include": interface,
        "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "PRTE_MCA_hwloc_default_binding_policy": "none", "HWLOC_COMPONENTS": "-gl,-opencl,-pci",
    }


def processes_in(folder):
    found = []
    for process in pathlib.Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(process / "cwd") == folder:
                found.append(int(process.name))
        except OSError:
            pass
    return found


def weights(text):
    """Returns what train.gox printed, which must be the same on every rank."""
    (line,) = {line for line in text.splitlines() if line.startswith("weights ")}
    return json.loads(line.removeprefix("weights "))


class Launching:
    """Runs jobs on the MPI in self.prefix."""

    def setUp(self):
        support.install_kernel()  # which sets a variable
        self.folder = os.path.realpath(tempfile.mkdtemp(prefix="gox-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.env = {k: v for k, v in os.environ.items() if k not in ("CONDA_PREFIX", "GOMAXPROCS", "GOX_MPI")} | settings("lo")
        self.env["MPIEXEC"] = f"{self.prefix}/bin/mpiexec"
        self.mpiexec = str(SCRIPTS / "loopback/mpiexec") if self.prefix == OPEN_MPI else self.env["MPIEXEC"]

    def start(self, command, **env):
        process = subprocess.Popen(command, cwd=self.folder, env=self.env | env, text=True,
                                   stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(self.end, process)
        return process

    def end(self, process):
        for pid in processes_in(self.folder):  # only a test that has failed leaves any
            os.kill(pid, signal.SIGKILL)
        process.communicate()

    def finish(self, process):
        out, err = process.communicate(timeout=support.TIMEOUT)
        support.wait_until(lambda: not processes_in(self.folder), "every rank has ended")
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def launch(self, ranks, script, *args, **env):
        return self.start([*([self.mpiexec, "-n", str(ranks)] if ranks else []), support.gox(), SCRIPTS / script, *args], **env)

    def succeed(self, *args, **env):
        done = self.finish(self.launch(*args, **env))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotIn("without leaving", done.stderr)
        return done

    def assert_near(self, got, want):
        self.assertEqual(len(got), len(want))
        self.assertLess(max(abs(a - b) for a, b in zip(got, want)), 2e-5)

    def assert_failed(self, done, *patterns):
        self.assertNotEqual(done.returncode, 0)
        for pattern in patterns:
            self.assertRegex(done.stderr, pattern)
        self.assertNotRegex(done.stderr, r"rank 0: process \d+")


class Job(Launching):
    """The tests that both libraries pass."""

    def test_ranks_give_the_weights_of_one_process(self):
        alone = weights(self.succeed(0, "train.gox").stdout)
        two = self.succeed(2, "train.gox")
        self.assert_near(weights(two.stdout), alone)
        self.assert_near(weights(self.succeed(3, "train.gox").stdout), alone)
        self.assertEqual(len(re.findall("training .* 100%", two.stdout)), 1, "progress bars")
        self.succeed(2, "train.gox", "stop")
        self.assertEqual(weights(self.succeed(2, "train.gox").stdout), weights(two.stdout))
        self.assert_near(weights(self.succeed(3, "train.gox").stdout), alone)

    def test_a_built_program_leaves_its_job(self):
        with open(os.path.join(self.folder, "mean.gox"), "w") as script:
            script.write("world, _ := cluster.Join()\ndefer world.Close()\n// %%\nx := tensor.Full(float64(world.Rank()), 1)\nworld.Average(x)\n"
                         'fmt.Println("mean", x.Item())\nif len(os.Args) > 1 { os.Exit(0) }\n')
        subprocess.run([support.gox(), "build", "mean.gox"], cwd=self.folder, check=True, timeout=15 * support.TIMEOUT)
        for args in ([], ["exit"]):
            done = self.finish(self.start([self.mpiexec, "-n", "2", "./mean", *args]))
            self.assertEqual((done.returncode, done.stdout, done.stderr), (0, "mean 0.5\n" * 2, ""))

    def test_calls_output_and_memory(self):
        done = self.succeed(3, "calls.gox")
        lines = [line for line in done.stdout.splitlines() if "<" in line or ">" in line]
        self.assertEqual(len(lines), 3 * 100)
        for line in lines:
            self.assertRegex(line, r"^<(\d)\1*>$")
        reports = {r["rank"]: r for r in map(json.loads, re.findall(r"^\{.*", done.stdout, re.MULTILINE))}
        for rank in range(3):
            self.assertIn(f"rank {rank} is right\n", done.stdout)
            self.assertIn(f"rank {rank}  cpu:0 (bestfit)", done.stdout)
            self.assertRegex(done.stderr, rf"(?m)^rank {rank}  cpu:0  live {rank + 1}\.00 MiB")
            self.assertEqual([(h["name"], h["bytes"]) for h in reports[rank]["holders"]], [("held", (rank + 1) << 20)])
            self.assertLess(reports[rank]["devices"][0]["limit"], reports[rank]["devices"][0]["total"] / 3)
        cores = int(re.search(r"(\d+) thread", subprocess.check_output([support.gox(), "devices"], env=self.env, text=True))[1])
        self.assertEqual(re.findall(r"(?m)^(\d+) threads?$", done.stdout), [str(max(1, cores // 3))] * 3)

    def test_failures(self):
        for how, *patterns in [
            ("early", r"rank 1: .*fail.gox:\d+: before Join"),
            ("panic", r"rank 1: .*fail.gox:\d+: in the loss", r"at .*fail.gox"),
            ("memory", r"rank 1: .*out of memory on rank 1, cpu:0", r"held by:\n  ballast +8\.00 MiB"),
            ("exit", r"rank 1: os.Exit\(3\)"),
            ("finish", r"rank 0 called Grad with 1 parameters, but rank 1 had finished"),
            ("shape", r"rank 0 gave float32 of shape \[2\] as tensor 0, but rank 1 gave float32 of shape \[3\]"),
            ("caught", r"rank 1 failed in Grad: Add: "),
        ]:
            with self.subTest(how):
                self.assert_failed(self.finish(self.launch(2, "fail.gox", how)), *patterns)

    def test_signals(self):
        for number, pattern in [(signal.SIGKILL, r"rank 1: process \d+ on .* was killed|process rank 1 with PID .* signal 9"),
                                (signal.SIGINT, r"rank 1: .*interrupted")]:
            with self.subTest(number):
                job = self.launch(2, "fail.gox", "signal")
                os.kill(int(job.stdout.readline()), number)
                sent = time.monotonic()
                done = self.finish(job)
                self.assertLess(time.monotonic() - sent, 20)
                done.stderr += done.stdout
                self.assert_failed(done, pattern)

    def test_no_usable_library(self):
        other = next(p for p in (MPICH, OPEN_MPI) if p != self.prefix)
        for library, pattern in [("/nowhere/libmpi.so", "no MPI library was found"), (f"{other}/lib/libmpi.so", "but the launcher is")]:
            # One rank has a library, and must not be left waiting.
            done = self.finish(self.start([self.mpiexec, "-n", "1", support.gox(), SCRIPTS / "train.gox", ":",
                                           "-n", "1", "env", f"GOX_MPI={library}", support.gox(), SCRIPTS / "train.gox"]))
            self.assert_failed(done, "rank 1: .*" + pattern)
            self.assertNotIn("weights", done.stdout)

    def test_no_script(self):
        self.assertIn("name the FILE", self.finish(self.start([self.mpiexec, "-n", "2", support.gox()])).stderr)

    def test_slurm_step_that_the_library_cannot_see(self):
        done = self.finish(self.launch(0, "train.gox", SLURM_PROCID="0", SLURM_STEP_NUM_TASKS="2", CONDA_PREFIX=self.prefix))
        self.assert_failed(done, f"{self.prefix}/lib/libmpi.so.\\d+ finds a world of 1")

    def test_across_network_namespaces(self):
        done = self.finish(self.start(["unshare", "--map-root-user", "--net", "--mount", "--uts", "bash", SCRIPTS / "machines.sh",
                                       self.env["MPIEXEC"], *self.across, "-n", "2", support.gox(), SCRIPTS / "train.gox"],
                                      **settings("wire") | {"UCX_TLS": "self,tcp", "OMPI_MCA_btl": "self,tcp"}))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertCountEqual(re.findall(r"(?m)^on (.*)", done.stdout), ["first", "second"])
        self.assert_near(weights(done.stdout), weights(self.succeed(0, "train.gox").stdout))
        self.assertGreater(int(re.search(r"sent (\d+) bytes", done.stdout)[1]), 12 * 4 * 150 * 300)  # each step's largest gradient

    def test_notebook(self):
        with unittest.mock.patch.dict(os.environ, self.env | {"PATH": f"{os.path.dirname(self.mpiexec)}:{os.environ['PATH']}"}, clear=True):
            kernel = support.Kernel()
        self.addCleanup(kernel.close)
        kernel.run('import str "strings"\nconst width = 3\ntype Scale struct{ By float64 }\nrate, sizes, x, i := 0.5, []int{1, 2}, tensor.Ones(2), tensor.Ones(1)\n'
                   'func (s Scale) Of(x *tensor.Tensor) *tensor.Tensor { return x.Mul(s.By * rate) }')
        shown = kernel.run('%%ranks 2\nworld, _ := cluster.Join()\ny := Scale{4}.Of(tensor.Ones(width, sizes[1]))\nworld.Sum(y)\n'
                           'bar := display.NewProgress("steps", 2)\nfor i := range 2 { bar.Add(i*0 + 1) }\n'
                           'fmt.Println(str.ToUpper("sum"), world.Rank(), y.Sum().Item())')
        self.assertCountEqual(shown.stdout.splitlines(), ["SUM 0 24", "SUM 1 24"])
        displays = [d["data"]["text/plain"] for d in shown.of_type("display_data")]
        self.assertEqual(len([text for text in displays if text.startswith("steps")]), 1)
        for rank in range(2):
            self.assertTrue(any(text.startswith(f"rank {rank}  cpu:0  live 24 B") for text in displays), displays)

        self.assertIn("the ranks cannot be given x, a *tensor.Tensor", kernel.execute("%%ranks 2\nx.Sum()").reply["evalue"])
        failed = kernel.execute('%%ranks 2\nworld, _ := cluster.Join()\nif world.Rank() == 1 { panic("oh") }\nworld.Barrier()')
        self.assertIn("the job failed", failed.reply["evalue"])
        self.assertIn("rank 1: cell 4:3: oh", failed.stderr)

        # A function reads rate before the cell makes it again, and x only afterwards.
        kernel.run("func scaled() float64 { return x.Sum().Item() * rate }")
        remade = kernel.run("%%ranks 2\nfunc next() float64 { return scaled() }\nx := tensor.Ones(6)\nrate := next()\nfmt.Println(rate)")
        self.assertEqual(remade.stdout, "3\n3\n")
        self.assertIn("cannot be given x", kernel.execute("%%ranks 2\nscaled()\nx := tensor.Ones(6)").reply["evalue"])

        running = kernel.client.execute('%%ranks 2\nfmt.Println("ready")\nfor {\n time.Sleep(time.Second)\n}')
        kernel.await_text("ready")
        kernel.manager.interrupt_kernel()
        self.assertEqual(kernel.finish(running).reply["ename"], "Interrupted")
        support.wait_until(lambda: processes_in(kernel.folder) == [kernel.process.pid], "every rank has ended")
        self.assertEqual(os.listdir(kernel.folder), ["kernel.log"])

        kernel.client.execute('%%ranks 2\nfmt.Println("ready")\ntime.Sleep(time.Hour)')
        kernel.await_text("ready")
        kernel.process.kill()
        support.wait_until(lambda: not processes_in(kernel.folder), "the ranks have ended with their kernel")


class TestMPICH(Job, unittest.TestCase):
    prefix = MPICH
    across = ("-launcher", "rsh", "-launcher-exec", SCRIPTS / "machines.sh", "-hosts", "10.77.0.1,10.77.0.2")

    def test_a_program_of_ones_own(self):
        program = os.path.join(self.folder, "program")
        subprocess.run(["go", "build", "-o", program, SCRIPTS / "program"], cwd=support.ROOT, check=True)
        done = self.finish(self.start([self.mpiexec, "-n", "2", program]))
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, "2\n2\n", ""))
        self.assert_failed(self.finish(self.start([self.mpiexec, "-n", "2", program, "panic"])), r"rank 1: panic: as asked", "main.go")
        self.assert_failed(self.finish(self.start([self.mpiexec, "-n", "2", program, "fatal"])), r"as asked\nrank 1: process \d+ .* did not call the world's Close")


class TestOpenMPI(Job, unittest.TestCase):
    prefix = OPEN_MPI
    across = ("--prtemca", "plm_ssh_agent", SCRIPTS / "machines.sh", "--host", "10.77.0.1,10.77.0.2", "--map-by", "node")


@unittest.skipUnless(os.environ.get("GOX_TEST_GPU") == "double", "this needs the driver double: see docs/gpu.md")
class TestOnTheDouble(Launching, unittest.TestCase):
    prefix = MPICH

    def test_calls(self):
        for env in {}, {"GOX_NCCL": "off"}:
            done = self.succeed(2, "calls.gox", TMPDIR=self.folder, **env)
            self.assertEqual(done.stdout.count("is right"), 2)
            self.assertNotIn("warning", done.stderr)
            self.assertRegex(done.stderr, r"(?m)^rank 0  gpu:0  live 0 B")
            self.assertRegex(done.stderr, r"(?m)^rank 1  gpu:1  live 0 B")

    def test_training(self):
        alone = weights(self.succeed(0, "train.gox").stdout)
        self.succeed(2, "train.gox", "stop", TMPDIR=self.folder)
        self.assert_near(weights(self.succeed(2, "train.gox", TMPDIR=self.folder).stdout), alone)
        crowded = self.succeed(3, "train.gox", TMPDIR=self.folder)  # on two cards
        self.assert_near(weights(crowded.stdout), alone)
        self.assertEqual(crowded.stderr.count("GPU tensors go through the host"), 1)

    def test_a_failure_of_nccl(self):
        for call in "ncclAllReduce", "ncclBroadcast", "ncclSend":
            done = self.finish(self.launch(2, "train.gox", TMPDIR=self.folder, GOX_DOUBLE_FAIL=f"{call} 1 1 2"))
            self.assert_failed(done, r"rank \d: .*NCCL failed while exchanging tensors")
