"""Imports of other modules. Only a built gox knows its own modules' versions, and can compile.

Plugins need a gox that was built with cgo. If $GOX is not one, %rebuild makes it here, as a user would.
"""
import atexit
import functools
import glob
import json
import os
import pathlib
import platform
import re
import shutil
import subprocess
import tempfile
import unittest
from unittest import mock

import support
from support import Kernel, gox

GONUM = "gonum.org/v1/gonum"
COMPILING = 600  # seconds, for a cold build cache on a busy machine


def temporary_folder():
    folder = tempfile.mkdtemp(prefix="gox-modules-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return os.path.realpath(folder)


def run(folder, *args, **env):
    return subprocess.run([gox(), "--mem=off", *args], check=False, cwd=folder, env=os.environ | env,
                          capture_output=True, text=True, timeout=COMPILING)


@functools.cache
def cache():
    """Returns a GOX_CACHE with which gox loads plugins."""
    folder = temporary_folder()
    rebuilt = run(folder, "-e", "%rebuild", GOX_CACHE=folder)
    assert rebuilt.returncode == 0, rebuilt.stderr
    return folder


def write(folder, files):
    for name, text in files.items():
        path = pathlib.Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


class InKernel(unittest.TestCase):
    def start(self):
        support.install_kernel()  # it sets a variable too
        with mock.patch.dict(os.environ, GOX_CACHE=cache()):
            kernel = Kernel()
        self.addCleanup(kernel.close)
        self.enterContext(mock.patch.object(support, "TIMEOUT", COMPILING))
        return kernel

    def fails(self, kernel, code):
        outcome = kernel.execute(code)
        self.assertEqual(outcome.reply["status"], "error", outcome)
        return "\n".join([outcome.reply["evalue"], *outcome.reply["traceback"]])


GO_MOD = {"go.mod": "module x.test/app\ngo 1.26\n"}

SHAPES = """package shapes

import ("cmp"; "iter"; "sync/atomic"; "time")

const (Third = 1.0 / 3; Letter = 'x'; Turn = 1 + 2i; Huge = 1 << 100; Wait = 3 * time.Second)

var Made, hidden = 0, 100

type Shape interface{ Area() int; sealed() }
type Square struct{ side int }

// New makes a square.
func New(side int) *Square                { Made++; return &Square{side} }
func (s *Square) Area() int               { return s.side * s.side }
func (*Square) sealed()                   {}
func (s Square) twice(time.Duration) int  { return 2 * s.side }
func Total(all ...Shape) (n int)          { for _, s := range all { n += s.Area() }; return n }

type Box[T any] struct{ items []T; last atomic.Pointer[T]; square Square }

func (b *Box[T]) Put(v T) int {
    b.items = append(b.items, v)
    b.last.Store(&v)
    b.square.side++
    return count(len(b.items)) + b.square.twice(0) + any(b.square).(interface{ twice(time.Duration) int }).twice(0)
}
func (b *Box[T]) Last() T          { return *b.last.Load() }
func (b *Box[T]) All() iter.Seq[T] { return func(yield func(T) bool) { for _, v := range b.items { if !yield(v) { return } } } }
func count(n int) int              { return n + hidden }
func Ints() *Box[int]              { b := new(Box[int]); b.Put(5); return b }
func IsLists(v any) bool           { _, ok := v.(map[string][]uint16); return ok }
func IsBytes(v any) bool           { _, ok := v.(*Box[byte]); return ok }

type Ordered interface{ cmp.Ordered }

func Max[T Ordered](a, b T) T { return max(a, b) }
"""

# A session gets to know part of shapes through it, and the rest later.
ABOVE = """package above
import ("x.test/app/shapes"; . "x.test/app/shapes")
var Table [shapes.Letter]int
func Area[T ~int8]() T { return T(Total(shapes.New(2))) }
func Boxed() *Box[string] { return new(Box[string]) }
"""

# It has a value in R15 while it reads a global, which Go's assembler refuses in a plugin.
ADD = {"x86_64": ("amd64", "MOVQ a+0(FP), R15\nMOVQ b+8(FP), AX\nADDQ ·bias(SB), AX // so\nADDQ R15, AX\nMOVQ AX, ret+16(FP)"),
       "aarch64": ("arm64", "MOVD a+0(FP), R0\nMOVD b+8(FP), R1\nADD R1, R0\nADD $100, R0\nMOVD R0, ret+16(FP)")}
ARCH, ADD_BODY = ADD[platform.machine()]
FAST = {"fast/fast.go": "package fast\nvar bias = 100\nfunc Add(a, b int) int\nfunc NeverWritten()\nfunc Unusable()\n",
        f"fast/fast_{ARCH}.s": f"TEXT ·Add(SB), 4, $0-24\n{ADD_BODY}\nRET\n"}
# No program could call this one, but it is no reason to refuse the package.
UNUSABLE = {f"fast/unusable_{ARCH}.s": "TEXT ·Unusable(SB), 0, $8-0\nCALL ·nowhere(SB)\nRET\n"}


def native(factor):
    """The C library has a times too."""
    return {"native/native.go": f'package native\n// int times(int x) {{ return {factor}*x; }}\nimport "C"\n'
                                "func Times(x int) int { return int(C.times(C.int(x))) }\n"}


class LocalModules(InKernel):
    def test_generics_assembly_and_cgo_on_both_engines(self):
        folder = temporary_folder()
        write(folder, GO_MOD | FAST | UNUSABLE | native(3) | {"shapes/shapes.go": SHAPES, "above/above.go": ABOVE, "use.gox": """
            var earlier any = map[string][]uint16{}
            %env NEXT=part
            import "x.test/app/above"
            fmt.Println(above.Area[int8](), len(above.Table), above.Boxed().Put("a"))
            %env NEXT=part
            import ("x.test/app/shapes"; "x.test/app/fast"; "x.test/app/native")
            type Point struct{ X int }
            type Mine struct{ *shapes.Square }
            box := new(shapes.Box[Point])
            fmt.Println(box.Put(Point{3}), box.Last(), slices.Collect(box.All()), shapes.Max("a", "b"))
            fmt.Println(shapes.Ints().Put(2), shapes.Ints().Last(), shapes.IsBytes(new(shapes.Box[byte])), shapes.IsLists(earlier))
            fmt.Println(shapes.Third*3, shapes.Letter, shapes.Turn, shapes.Huge>>99, shapes.Wait)
            fmt.Println(shapes.Total(shapes.New(2), Mine{shapes.New(3)}), shapes.Made, fast.Add(1, 2), native.Times(5))
            """})
        want = "4 120 105\n105 {3} [{3}] b\n110 5 true true\n1 120 (1+2i) 2 3s\n13 3 103 15\n"
        first = run(folder, "use.gox", GOX_CACHE=cache())
        self.assertEqual(first.stdout, want, first.stderr)
        self.assertRegex(first.stderr, r"^(compiling x.test/app/.* done in \d+ s\n){2}$")
        second = run(folder, "--engine", "yaegi", "use.gox", GOX_CACHE=cache())
        self.assertEqual((second.stdout, second.stderr), (want, ""))

    def test_an_edited_package_takes_the_old_ones_place(self):
        k = self.start()
        model = """package model
            import ("github.com/gox-notebook/gox/tensor"; "x.test/app/native")
            var ones = tensor.Ones(100)
            type Net struct{ Bias int }
            // Forward scales its input.
            func (n Net) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Mul(native.Times(1)).Add(ones).Add(n.Bias) }
            type Memory struct{ In, Out *tensor.Tensor }
            func (m *Memory) Forward(x *tensor.Tensor) *tensor.Tensor { m.In, m.Out = x, x.Add(1); return m.Out }
            func (m *Memory) Both() (int, *tensor.Tensor, error) { return 0, m.In, nil }"""
        write(k.folder, GO_MOD | native(3) | {"model/model.go": model})
        k.run("x := tensor.Ones(100)")
        k.run('import "x.test/app/model"\nold := model.Net{}\nfunc score(n model.Net) float64 { return n.Forward(x).Sum().Item() }')
        self.assertEqual(k.run("score(old)").result, "400")
        for module in ["nn.Module(m)", "nn.Sequential{nn.ReLU{}, m}"]:  # a cell frees nothing that the package keeps
            k.run(f"m := new(model.Memory)\n{module}.Forward(x.Mul(2)).Sum().Item()")
            self.assertEqual(k.run("m.In.Add(m.Out).Sum().Item()").result, "500")
        self.assertIn("Forward", k.request("complete_request", {"code": "old.F", "cursor_pos": 5})["matches"][0])
        self.assertIn("Forward scales its input.", json.dumps(k.request("inspect_request", {"code": "old.Forward", "cursor_pos": 9, "detail_level": 0})))

        write(k.folder, native(5))
        self.assertEqual(k.run("fmt.Println(score(model.Net{Bias: 1}), old.Forward(x).Sum().Item())").stdout, "700 400\n")
        write(k.folder, {"model/model.go": model + "\nvar _ int = `text`"})
        self.assertIn("warning: x.test/app/model no longer compiles", k.run("x.Size()").stderr)
        self.assertIn("model.go:10", self.fails(k, "model.Net{}"))
        write(k.folder, {"model/model.go": model})
        self.assertEqual(k.run("score(model.Net{})").result, "600")

        k.run("%reset")  # which frees the package's own tensor
        self.assertEqual(k.run('import "x.test/app/model"\nmodel.Net{}.Forward(tensor.Ones(100)).Sum().Item()').result, "600")

    def test_a_dry_run_calls_only_what_can_change_nothing(self):
        k = self.start()
        double = 'package %s\nimport "github.com/gox-notebook/gox/tensor"\n%s\nfunc Double(x *tensor.Tensor) *tensor.Tensor { %s return x.Add(x) }'
        write(k.folder, {"go.mod": "module app\ngo 1.26\n", "pure/p.go": double % ("pure", "", ""), "counts/c.go": double % ("counts", "var Calls int", "Calls++;")})
        k.run('import ("app/pure"; "app/counts")')
        self.assertIn('"fits":true', k.run("%%fit --json\npure.Double(tensor.Ones(1000))").stdout)
        counting = "%%fit --json\ncounts.Double(tensor.Ones(1000))"
        self.assertIn("GOX_IMPORTS=interpreted", self.fails(k, counting))
        self.assertEqual(k.run("counts.Calls").result, "0")
        k.run('%env GOX_IMPORTS=interpreted\nimport "app/counts"')
        self.assertIn('"fits":true', k.run(counting).stdout)

    def test_the_kernel_survives_a_package(self):
        k = self.start()
        write(k.folder, GO_MOD | {
            "registry/registry.go": "package registry\nvar Names []string\nfunc init() { Names = append(Names, `registry`) }",
            "boom/boom.go": 'package boom\nimport ("os"; "x.test/app/registry")\n'
                            'func init() { if os.Getenv("CALM") == "" { panic("not calm") }; registry.Names = append(registry.Names, "boom") }',
            "wild/wild.go": """package wild
                import ("log"; "os"; "sync"; "github.com/gox-notebook/gox/tensor")
                func fail(done *sync.WaitGroup, n int8, why ...string) { defer done.Done(); panic(why[n]) }
                func Start(why ...string) {
                    var all sync.WaitGroup
                    all.Add(2)
                    go fail(&all, 0, why...)
                    go func() { fail(&all, 1, why...) }()
                    all.Wait()
                }
                func Exit()  { os.Exit(3) }
                func Fatal() { log.Fatalf("fatal %d", 4) }
                func Index(i int) int { return []int{}[i] }
                func Count() (n int) {
                    var all sync.WaitGroup
                    all.Go(func() { for os.Stdout.WriteString("counting\\n"); ; n++ { tensor.Ones(1 << 10).Exp() } })
                    all.Wait()
                    return n
                }"""})
        k.run("kept := 7")
        imports = 'import (_ "x.test/app/boom"; "x.test/app/registry"; "x.test/app/wild")'
        self.assertRegex(self.fails(k, imports), "boom.go:3: initialising x.test/app/boom: not calm")
        self.assertEqual(k.run(f"%env CALM=1\n{imports}\nfmt.Println(registry.Names)").stdout, "[registry boom]\n")

        k.client.execute('wild.Start("one", "one")')
        k.await_text("wild.go:3, in wild.fail")
        self.assertIn("os.Exit(3) ends only the cell", self.fails(k, "wild.Exit()"))
        self.assertIn("os.Exit(1) ends only the cell", self.fails(k, "wild.Fatal()"))
        self.assertIn("wild.go:13, in wild.Index", self.fails(k, "wild.Index(1)"))
        running = k.client.execute("kept = wild.Count()")  # it returns, with part of its work
        k.await_text("counting")
        k.manager.interrupt_kernel()
        self.assertEqual(k.finish(running).reply["ename"], "Interrupted")
        self.assertEqual(k.run("kept").result, "7")

    def test_compiling_can_be_interrupted(self):
        k = self.start()
        slow = f'#!/bin/sh\ncase "$*" in *native.cgo2.c*) echo $$ >$0.pid; exec sleep 600;; esac\nexec {shutil.which("gcc")} "$@"\n'
        write(k.folder, GO_MOD | native(2) | {"gcc": slow})
        cc = pathlib.Path(k.folder, "gcc")
        cc.chmod(0o755)
        k.run(f"kept := 7\n%env PATH={k.folder}:{os.environ['PATH']}")
        running = k.client.execute('import "x.test/app/native"')
        pid = cc.with_suffix(".pid")
        support.wait_until(lambda: pid.exists() and pid.read_text(), "the C compiler runs")
        k.manager.interrupt_kernel()
        self.assertEqual(k.finish(running).reply["ename"], "Interrupted")
        status = pathlib.Path(f"/proc/{pid.read_text().strip()}/cmdline")
        support.wait_until(lambda: not status.exists() or not status.read_text(), "the C compiler has ended")
        support.wait_until(lambda: not glob.glob(f"{cache()}/compiled/building-*"), "its folder is gone")
        self.assertEqual(k.run("kept").result, "7")

    def test_another_version_of_a_built_in_module(self):
        folder = temporary_folder()
        write(folder, {"go.mod": f"module x.test/app\ngo 1.26\nrequire {GONUM} v0.9.0\nreplace {GONUM} => ./fork\n",
                       "fork/go.mod": f"module {GONUM}\n", "fork/mat/mat.go": "package mat\ntype Dense string\nconst Fork Dense = `forked`\n",
                       "own.go": f'package app\nimport "{GONUM}/mat"\nconst Fork = mat.Fork\n'})
        code = f'import ("{GONUM}/mat"; "x.test/app"); fmt.Println(mat.Fork, app.Fork)'
        compiled = run(folder, "-e", code, GOX_CACHE=cache())
        self.assertEqual(compiled.stdout, "forked forked\n", compiled.stderr)

        for code in [f'import "{GONUM}/mat"', 'import "x.test/app"']:
            write(folder, {"go.mod": f"module x.test/app\ngo 1.26\nrequire {GONUM} v0.9.0\n", "own.go": f'package app\nimport _ "{GONUM}/mat"\n'})
            refused = run(folder, "-e", code, PATH="")
            self.assertEqual(refused.returncode, 1)
            self.assertIn(f"go.mod asks for {GONUM}@v0.9.0", refused.stderr)
            advised = re.search(rf"go get {GONUM}@(\S+)", refused.stderr)[1]
            write(folder, {"go.mod": f"module x.test/app\ngo 1.26\nrequire {GONUM} {advised}\n"})
            self.assertEqual(run(folder, "-e", code, PATH="").stderr, "")

    @support.long
    def test_long_without_plugins_a_kernel_has_the_packages(self):
        """With no C compiler, gox does as it must on Windows."""
        folder = temporary_folder()
        top = 'package top\nimport "x.test/app/fast"\nfunc Sum() int { return fast.Add(1, %d) }\n'
        write(folder, GO_MOD | FAST | {"top/top.go": top % 2})
        code, env = 'import "x.test/app/top"; top.Sum()', {"GOX_CACHE": temporary_folder(), "CC": "no-such-compiler"}
        advice = re.search(r"run: (%rebuild \S+)", run(folder, "-e", code, **env).stderr)[1]
        self.assertIn("Restart", run(folder, "-e", advice, **env).stdout)
        outcome = run(folder, "-e", code, **env)
        self.assertEqual((outcome.stdout, outcome.stderr), ("103\n", ""))
        write(folder, {"top/top.go": top % 3})
        outcome = run(folder, "-e", code, **env)
        self.assertEqual(outcome.stdout, "104\n")
        self.assertIn("x.test/app/top is interpreted", outcome.stderr)


# Each cell, and what it prints.
PUBLIC = {
    """%get github.com/parquet-go/parquet-go@v0.32.1
    import "github.com/parquet-go/parquet-go"
    type Row struct { X float32 `parquet:"x,lz4"`; Name string `parquet:"name"` }
    fmt.Println(parquet.WriteFile("rows.parquet", []Row{{1, "a"}, {2.5, "b"}}))
    rows, err := parquet.ReadFile[Row]("rows.parquet")
    fromParquet := tensor.From([]float32{rows[0].X, rows[1].X})
    fmt.Println(rows, err, fromParquet.Sum().Item())""": "<nil>\n[{1 a} {2.5 b}] <nil> 3.5\n",

    """%get github.com/apache/arrow-go/v18@v18.9.0
    import ("github.com/apache/arrow-go/v18/arrow"; "github.com/apache/arrow-go/v18/arrow/array"; "github.com/apache/arrow-go/v18/arrow/memory")
    schema := arrow.NewSchema([]arrow.Field{{Name: "x", Type: arrow.PrimitiveTypes.Float32}}, nil)
    table, err := array.TableFromJSON(memory.DefaultAllocator, schema, []string{`[{"x": 1}, {"x": 4}]`})
    fromArrow := tensor.From(table.Column(0).Data().Chunk(0).(*array.Float32).Float32Values())
    fmt.Println(err, fromArrow.Add(fromParquet).Sum().Item())""": "<nil> 8.5\n",

    # The tag takes the system's library, which saves a minute of compiling C.
    """%get github.com/mattn/go-sqlite3@v1.14.53
    %env GOFLAGS=-tags=libsqlite3
    import _ "github.com/mattn/go-sqlite3"
    %env GOFLAGS=
    db, err := sql.Open("sqlite3", ":memory:")
    var answer int
    err = db.QueryRow("select 6 * ?", 7).Scan(&answer)
    fmt.Println(answer, err)""": "42 <nil>\n",

    """%get google.golang.org/grpc@v1.85.0
    import ("google.golang.org/grpc"; "google.golang.org/grpc/credentials/insecure"; pb "google.golang.org/grpc/health/grpc_health_v1")
    type health struct{ pb.UnimplementedHealthServer }
    func (health) Check(context.Context, *pb.HealthCheckRequest) (*pb.HealthCheckResponse, error) { return &pb.HealthCheckResponse{Status: 1}, nil }
    func (health) Watch(_ *pb.HealthCheckRequest, s grpc.ServerStreamingServer[pb.HealthCheckResponse]) error { return s.Send(&pb.HealthCheckResponse{Status: 2}) }
    listener, err := net.Listen("tcp", "127.0.0.1:0")
    server := grpc.NewServer()
    pb.RegisterHealthServer(server, health{})
    go server.Serve(listener)
    conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
    reply, err := pb.NewHealthClient(conn).Check(context.Background(), &pb.HealthCheckRequest{})
    stream, err := pb.NewHealthClient(conn).Watch(context.Background(), &pb.HealthCheckRequest{})
    streamed, err := stream.Recv()
    server.Stop()
    fmt.Println(reply.Status, streamed.Status, err)""": "SERVING NOT_SERVING <nil>\n",

    """%get gonum.org/v1/plot@v0.17.0
    import ("gonum.org/v1/plot"; "gonum.org/v1/plot/plotter"; "gonum.org/v1/plot/vg")
    chart := plot.New()
    line, err := plotter.NewLine(plotter.XYs{{0, 0}, {1, fromArrow.Sum().Item()}})
    chart.Add(line)
    drawn, err := chart.WriterTo(2*vg.Inch, vg.Inch, "png")
    var picture bytes.Buffer
    drawn.WriteTo(&picture)
    size, err := png.DecodeConfig(&picture)
    fmt.Println(size.Width, size.Height, chart.Y.Max, err)""": "192 96 5 <nil>\n",
}


class PublicModules(InKernel):
    @support.long
    def test_long_from_an_empty_folder(self):
        k = self.start()
        for code, want in PUBLIC.items():
            self.assertEqual(k.run(code).stdout, want)
        self.assertEqual(sorted(os.listdir(k.folder)), ["kernel.log", "rows.parquet"])

        # Another session. Its time is for bench/modules.py to measure.
        script = """
            resident := func() int { pages, _ := os.ReadFile("/proc/self/statm"); n, _ := strconv.Atoi(strings.Fields(string(pages))[1]); return n * os.Getpagesize() }
            before := resident()
            %env NEXT=part
            import ("gonum.org/v1/plot"; "gonum.org/v1/plot/plotter"; "gonum.org/v1/plot/vg")
            fmt.Println(resident() - before)"""
        again = run(k.folder, "-e", script, GOX_CACHE=cache())
        self.assertEqual(again.stderr, "")
        self.assertLess(int(again.stdout), 50 << 20)
