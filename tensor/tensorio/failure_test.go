package tensorio_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/content"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

// saved returns the content of a file of any format.
func saved(t testing.TB, name string, x *tensor.Tensor, options ...tensorio.Option) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if formats.ParseName(name).Format.Named() {
		check(t, tensorio.SaveAll(path, map[string]*tensor.Tensor{"x": x}, options...))
	} else {
		check(t, tensorio.Save(path, x, options...))
	}
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func TestEveryTruncationIsRefusedBeforeAnyAllocation(t *testing.T) {
	x := tensor.Arange(12).Reshape(3, 4).As(tensor.Uint8)
	files := map[string][]byte{"x-idx2-ubyte.gz": gzipped(idxFile), "z.npz": saved(t, "z.npz", x, tensorio.Compressed())}
	for _, name := range []string{"x.npy", "x.npy.gz", "x.npz", "x.safetensors", "x.csv.gz", "x.png", "x.jpg"} {
		files[name] = saved(t, name, x)
	}
	for name, content := range files {
		path, device := file(t, name, content), freshDevice()
		for size := len(content) - 1; size >= 0; size-- {
			check(t, os.Truncate(path, int64(size)))
			_, err := tensorio.Load(path, tensorio.On(device))
			if size > 8 {
				wantError(t, err, "truncated")
			}
			if peak := device.Stats().Peak; err == nil || peak != 0 {
				t.Fatalf("%s cut to %d bytes: got error %v and peak %d", name, size, err, peak)
			}
		}
	}
}

func TestALoadTakesNoSecondCopy(t *testing.T) {
	const n = 1 << 20
	zeros := tensor.Zeros(n)
	for name, content := range map[string][]byte{
		"npy": saved(t, "x.npy", zeros), "gzip": saved(t, "x.npy.gz", zeros), "safetensors": saved(t, "x.safetensors", zeros),
		"stored": saved(t, "x.npz", zeros), "deflated": saved(t, "x.npz", zeros, tensorio.Compressed()),
		"half":    npy(">f2", "1048576,", make([]byte, 2*n)),
		"Fortran": npyWithHeader(1, "{'descr':'<f4','fortran_order':True,'shape':(1024,1024)}", make([]byte, 4*n)),
	} {
		path, device := file(t, "x", content), freshDevice()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		x, err := tensorio.Load(path, tensorio.On(device))
		runtime.ReadMemStats(&after)
		check(t, err)
		if s := device.Stats(); s.Live != 4*n || s.Peak != 4*n {
			t.Errorf("%s: got live %d and peak %d, want %d", name, s.Live, s.Peak, 4*n)
		}
		if heap := after.TotalAlloc - before.TotalAlloc; heap > n {
			t.Errorf("%s: took %d bytes of the Go heap", name, heap)
		}
		if x.Free(); device.Stats().Live != 0 {
			t.Errorf("%s: Free left %d bytes", name, device.Stats().Live)
		}
	}
}

func TestAFailedLoadKeepsNothing(t *testing.T) {
	const n = 8 << 20
	large := npy("|u1", "8388608,", make([]byte, n))
	archive := zipped(zip.Store, 0, map[string][]byte{"a.npy": pair, "b.npy": large})

	device := freshDevice()
	device.SetLimit(n)
	all, err := tensorio.LoadAll(file(t, "x.npz", archive), tensorio.On(device))
	if memory, ok := errors.AsType[*storage.OutOfMemoryError](err); !ok || memory.Requested != n || all != nil {
		t.Errorf("got %v and %v, want no memory for %d bytes", all, err, n)
	}
	if s := device.Stats(); s.Live != 0 || s.Peak != 8 {
		t.Errorf("got live %d and peak %d, want 0 and 8", s.Live, s.Peak)
	}

	device = freshDevice()
	archive[len(archive)/2]++
	_, err = tensorio.LoadAll(file(t, "x.npz", archive), tensorio.On(device))
	wantError(t, err, `array "b": the data is damaged: zip: checksum error`)
	if s := device.Stats(); s.Live != 0 || s.Peak != n+8 {
		t.Errorf("got live %d and peak %d, want 0 and %d", s.Live, s.Peak, n+8)
	}
}

// interrupted runs f under a call context, and reports whether it was stopped.
func interrupted(f func(*callctx.Interrupt)) (stopped bool) {
	interrupt := new(callctx.Interrupt)
	defer callctx.Bind(callctx.New(callctx.Site{}, interrupt)).Restore()
	defer func() {
		err, _ := recover().(error)
		stopped = errors.Is(err, callctx.ErrInterrupted)
	}()
	f(interrupt)
	return false
}

func TestAnInterruptedLoadKeepsNothing(t *testing.T) {
	const n = 32 << 20
	zeros := gzipped(make([]byte, 1<<20))
	path := file(t, "x", append(gzipped(npy("|u1", "33554432,", nil)), bytes.Repeat(zeros, n>>20)...))
	for range 20 { // the load can win the race
		device := freshDevice()
		if interrupted(func(interrupt *callctx.Interrupt) {
			go func() {
				for device.Stats().Peak == 0 {
					runtime.Gosched()
				}
				interrupt.Raise()
			}()
			x, err := tensorio.Load(path, tensorio.On(device))
			check(t, err)
			x.Free()
		}) {
			if s := device.Stats(); s.Live != 0 || s.Peak != n {
				t.Errorf("got live %d and peak %d, want 0 and %d", s.Live, s.Peak, n)
			}
			return
		}
	}
	t.Error("no load was interrupted")
}

func TestAFailedSaveLeavesTheOldFileWhole(t *testing.T) {
	x, freed := tensor.Ones(2, 2), tensor.Ones(2)
	freed.Free()
	type tensors = map[string]*tensor.Tensor
	for _, c := range []struct {
		name, want string
		save       func(path string) error
	}{
		{"x.npy", "was freed", func(path string) error { return tensorio.Save(path, freed) }},
		{"x.npz", `array "b": Save: the tensor is nil`, func(path string) error { return tensorio.SaveAll(path, tensors{"a": x, "b": nil}) }},
		{"x.npz", "cannot have a NUL", func(path string) error { return tensorio.SaveAll(path, tensors{"a": x, "b\x00": x}) }},
		{"x.safetensors", "reserves the name", func(path string) error { return tensorio.SaveAll(path, tensors{"__metadata__": x}) }},
		{"x.safetensors", "use SaveAll", func(path string) error { return tensorio.Save(path, x) }},
		{"x.npy", "must end in .npz, .safetensors or .params", func(path string) error { return tensorio.SaveAll(path, nil) }},
		{"x.bin", "must end in .npy", func(path string) error { return tensorio.Save(path, x) }},
		{"x.csv", "at most 2 axes", func(path string) error { return tensorio.Save(path, x.Unsqueeze(0)) }},
		{"x.csv", "got 1 column names, want 2", func(path string) error { return tensorio.Save(path, x, tensorio.Columns("a")) }},
		{"x.npy", "Quality does not apply to .npy files", func(path string) error { return tensorio.Save(path, x, tensorio.Quality(5)) }},
		{"x.npy", "Of applies only to loading", func(path string) error { return tensorio.Save(path, x, tensorio.Of(tensor.Bool)) }},
		{"x.png", "element [0 0] is 2, but an image of float32 goes from 0 to 1", func(path string) error { return tensorio.Save(path, x.Add(1)) }},
		{"x.png", "use Permute(2, 0, 1)", func(path string) error { return tensorio.Save(path, tensor.Ones(8, 8, 3)) }},
		{"x.jpg", "JPEG has no alpha", func(path string) error { return tensorio.Save(path, tensor.Ones(4, 8, 8)) }},
		{"x.npy.gz", "stopped", func(path string) (err error) {
			if interrupted(func(i *callctx.Interrupt) { i.Raise(); err = tensorio.Save(path, x) }) {
				return errors.New("stopped")
			}
			return err
		}},
	} {
		path := file(t, c.name, []byte("old"))
		wantError(t, c.save(path), c.want)
		content, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(filepath.Dir(path)); string(content) != "old" || len(entries) != 1 {
			t.Errorf("%s: the file has %q, and its folder %v", c.want, content, entries)
		}
	}
}

func TestAnInterruptStopsEveryEncoder(t *testing.T) {
	x := tensor.Rand(600, 600)
	for _, path := range []string{"x.png", "x.jpg", "x.csv", "x.npz", "x.safetensors.gz", "x.params"} {
		name, all := formats.ParseName(path), map[string]*tensor.Tensor{"x": x}
		if name.Format.Named() {
			all["y"] = x
		}
		for _, after := range []int{1, 100_000} {
			if !interrupted(func(i *callctx.Interrupt) {
				check(t, content.Encoder(name, all, formats.Options{Compress: true})(&tripwire{after, i}))
			}) {
				t.Errorf("%s did not end in the interrupt that came after %d bytes", path, after)
			}
		}
	}
}

// A tripwire raises an interrupt once it has been given so many bytes.
type tripwire struct {
	left      int
	interrupt *callctx.Interrupt
}

func (w *tripwire) Write(p []byte) (int, error) {
	if w.left -= len(p); w.left <= 0 {
		w.interrupt.Raise()
	}
	return len(p), nil
}

func TestLoadErrors(t *testing.T) {
	if _, err := tensorio.Load(filepath.Join(t.TempDir(), "none.npy")); !os.IsNotExist(err) {
		t.Errorf("got %v, want that the file does not exist", err)
	}
	_, err := tensorio.Load(t.TempDir())
	wantError(t, err, "it is a folder")
	path := file(t, "x.npy", pair)
	_, err = tensorio.LoadAll(path)
	wantError(t, err, "load "+path+": got a file in .npy format")
	_, err = tensorio.Load(path, tensorio.Columns(0))
	wantError(t, err, "Columns does not apply to .npy files")
	_, err = tensorio.Load(path, tensorio.On(nil))
	wantError(t, err, "want a device")
	_, err = tensorio.LoadAll(file(t, "x", zipped(zip.Store, 0, map[string][]byte{"weight.npy": pair})), tensorio.Only("wieght"))
	wantError(t, err, `there is no array named "wieght"; did you mean "weight"?`)
}
