package display_test

import (
	"bytes"
	"compress/zlib"
	"image"
	"image/color"
	"image/png"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/tensor"
)

func picture(t *testing.T, p *display.Plot) (img image.Image, size int) {
	t.Helper()
	file := p.Render().Data[display.MIMETypePNG].([]byte)
	img, err := png.Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	return img, len(file)
}

// extent returns the rectangle round the pixels of a colour.
func extent(img image.Image, colour color.NRGBA) (r image.Rectangle) {
	for y := range img.Bounds().Dy() {
		for x := range img.Bounds().Dx() {
			if color.NRGBAModel.Convert(img.At(x, y)) == colour {
				r = r.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return r
}

func TestAMillionPoints(t *testing.T) {
	tensor.Seed(1)
	y := tensor.Rand(1_000_000)
	y.At(654_321).AddInPlace(100)
	y.At(17).AddInPlace(math.NaN())
	for name, p := range map[string]*display.Plot{"line": display.Line(y), "scatter": display.Scatter(y), "noise": display.Line(tensor.Rand(1_000_000))} {
		if _, size := picture(t, p); size > 60<<10 {
			t.Errorf("the %s takes %d bytes", name, size)
		}
		if name != "noise" {
			contains(t, p.String(), "100 ┤", "1 NaN or infinite left out")
		}
	}
}

func TestPicturesAreTheRightWayUp(t *testing.T) {
	nan, marked := math.NaN(), color.NRGBA{0xff, 0x10, 0xc8, 255}
	matrix := [][]float64{{0, 0, nan}, {0, 1, 0}, {0, 0, 0}}
	for name, p := range map[string]*display.Plot{"heat map": display.HeatMap(matrix), "image": display.ImageGrid(matrix)} {
		img, _ := picture(t, p.Size(300, 300))
		if r := extent(img, marked); img.Bounds().Dx() != 600 || r.Empty() || r.Min.X < 300 || r.Max.Y > 250 {
			t.Errorf("%s: the last of the first row is at %v in %v", name, r, img.Bounds())
		}
	}
	red := color.NRGBA{255, 0, 0, 255}
	planes := tensor.From([]uint8{255, 0, 0}).Reshape(1, 3, 1, 1).Expand(2, 3, 5, 6)
	for _, images := range []*tensor.Tensor{planes, planes.Permute(0, 2, 3, 1), planes.At(0), planes.At(0).Permute(1, 2, 0), planes.Div(255)} {
		if img, _ := picture(t, display.ImageGrid(images)); extent(img, red).Empty() {
			t.Errorf("%v images of shape %v are not red", images.DType(), images.Shape())
		}
	}
}

// A PDF's page is drawn mirrored, so its images must be stored last row first.
func TestImagesInAPDFAreTheRightWayUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.pdf")
	if err := display.ImageGrid([][]uint8{{10}, {200}}).Save(path); err != nil {
		t.Fatal(err)
	}
	file, _ := os.ReadFile(path)
	contains(t, string(streamAfter(t, file, "/Contents")), "1.00000 0.00000 0.00000 -1.00000")
	if first := streamAfter(t, file, "/Subtype /Image")[1]; first != 200 {
		t.Errorf("the first pixel is %d", first)
	}
}

func TestAPDFHasAllOfTheFontsLetters(t *testing.T) {
	t.Chdir(t.TempDir())
	page := func(title string) string {
		if err := display.Line([]int{1, 2}).Title(title).Save("a.pdf"); err != nil {
			t.Fatal(err)
		}
		file, _ := os.ReadFile("a.pdf")
		return string(streamAfter(t, file, "/Contents"))
	}
	contains(t, page("é"), "(\xe9)")
	if greek := page("ο"); strings.Contains(greek, "(?)") || strings.Count(greek, " c\n") < strings.Count(page("o"), " c\n")+8 {
		t.Errorf("an omicron is not drawn as two rings:\n%s", greek)
	}
}

func streamAfter(t *testing.T, pdf []byte, marker string) []byte {
	_, rest, _ := bytes.Cut(pdf, []byte(marker))
	_, rest, _ = bytes.Cut(rest, []byte("stream\n"))
	reader, err := zlib.NewReader(bytes.NewReader(rest))
	if err != nil {
		t.Fatal(err)
	}
	content, _ := io.ReadAll(reader)
	return content
}

func TestTensorsAndSlicesPlotAlike(t *testing.T) {
	x, y := []int{1, 2, 4}, [][2]float32{{1, 9}, {2, 7}, {3, 2}}
	want := display.Line(x, []float64{1, 2, 3}, []uint8{9, 7, 2}).String()
	for _, p := range []*display.Plot{
		display.Line(x, y), display.Line(tensor.From(x), tensor.From([][]int{{1, 2, 3}, {9, 7, 2}}).T()),
		display.Line(x, []int{1, 2, 3}).With(display.Line(x, []int{9, 7, 2})),
	} {
		if p.String() != want {
			t.Errorf("got\n%v\nwant\n%s", p, want)
		}
	}
	plain := display.Line(nil, y)
	before := plain.String()
	if plain.Title("t").Names("a", "b").LogY().With(plain); plain.String() != before {
		t.Error("a method changed its plot")
	}
}

func TestAwkwardNumbers(t *testing.T) {
	nan, inf, huge := math.NaN(), math.Inf(1), math.MaxFloat64
	for _, values := range [][]float64{
		{}, {0}, {7, 7, 7}, {nan, nan}, {nan, 1, inf, 2, -inf}, {-huge, huge}, {huge, huge}, {5e-324, 1e-323}, {1e-300, 1e300},
		{1, math.Nextafter(1, 2)}, {1e15, 1e15 + 1}, {-3, -2}, {1000, 1001},
	} {
		matrix := [][]float64{values}
		for _, p := range []*display.Plot{
			display.Line(values, values), display.Line(values).LogY(), display.Scatter(values, values), display.Histogram(values, 0),
			display.Histogram(values, 3).LogY(), display.HeatMap(matrix), display.ImageGrid(matrix),
		} {
			path := filepath.Join(t.TempDir(), "p.svg")
			if err := p.Size(200, 160).Save(path); err != nil {
				t.Fatal(err)
			}
			svg, _ := os.ReadFile(path)
			if drawing := string(svg); strings.Contains(drawing, "NaN,") || strings.Contains(drawing, `"NaN`) || strings.Contains(drawing, "Inf,") {
				t.Errorf("%v gave a place that is not finite:\n%v", values, p)
			}
			if strings.Contains(p.String(), "└") && !strings.Contains(p.String(), "┤") {
				t.Errorf("%v gave an axis with no ticks:\n%v", values, p)
			}
		}
	}
	contains(t, display.Line([]int{}).String(), "nothing to plot")
	contains(t, new(display.Plot).String(), "nothing to plot")
	contains(t, display.Line([]int{-1, 10}).LogY().String(), "not positive left out")
	contains(t, display.HeatMap(tensor.Ones(1).Expand(1<<20, 1<<20)).String(), "a sample of", "1048576×1048576")
}

func TestSave(t *testing.T) {
	dir := t.TempDir()
	p := display.Line([]int{1, 3, 2}).With(display.Histogram([]int{1, 1}, 0)).Title(hostile).XLabel(hostile).YLabel("é中").Names(hostile, "b")
	for name, signature := range map[string]string{"a.png": "\x89PNG", "a.svg": "<?xml", "a.PDF": "%PDF-"} {
		if err := p.Save(filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
		file, _ := os.ReadFile(filepath.Join(dir, name))
		if !bytes.HasPrefix(file, []byte(signature)) {
			t.Errorf("%s begins %.8q", name, file)
		}
		if name == "a.svg" {
			contains(t, readMarkup(t, string(file)), `"><script>&x</script>`, "é中")
		}
	}
	if strings.ContainsAny(p.String(), "\x1b\x00") {
		t.Errorf("the text has control characters: %q", p)
	}
	contains(t, p.Save(filepath.Join(dir, "a.gif")).Error(), ".png, .svg or .pdf")
	if err := p.Save(filepath.Join(dir, "missing", "a.png")); !os.IsNotExist(err) {
		t.Errorf("got %v", err)
	}
}

func TestMisusedPlots(t *testing.T) {
	v, m := []int{1, 2}, [][]int{{1}}
	type endless []endless
	for want, f := range map[string]func(){
		"Line: got no values":                      func() { display.Line() },
		"x has shape [2] and y has shape [3]":      func() { display.Scatter(v, tensor.Ones(3)) },
		"y has shape [1 1 1]":                      func() { display.Line(tensor.Ones(1, 1, 1)) },
		"that makes 1000 series":                   func() { display.Line(tensor.Ones(1, 1000)) },
		"got a []string, want a tensor or a slice": func() { display.Line([]string{"a"}) },
		"got a <nil>":                              func() { display.Histogram(nil, 0) },
		"got a display_test.endless":               func() { display.Line(endless{}) },
		"the tensor is nil":                        func() { display.Line((*tensor.Tensor)(nil)) },
		"ragged":                                   func() { display.HeatMap([][]int{{1}, {1, 2}}) },
		"got shape [2], want a matrix":             func() { display.HeatMap(v) },
		"with 1, 3 or 4 channels":                  func() { display.ImageGrid(tensor.Ones(2, 5, 6, 7)) },
		"got -1 bins":                              func() { display.Histogram(v, -1) },
		"got 2 names for 1 series":                 func() { display.Line(v).Names("a", "b") },
		"got 0 names for 1 images":                 func() { display.ImageGrid(m).Names() },
		"With: it is for lines":                    func() { display.Line(v).With(display.HeatMap(m)) },
		"want each from 160 to 4000":               func() { display.Line(v).Size(6, 4) },
	} {
		if err := tensor.Try(f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLibrariesLinkNoPlotting(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", "../tensor/...", "../storage").Output()
	if err != nil || bytes.Contains(deps, []byte("gonum.org/v1/plot")) {
		t.Errorf("got %v:\n%s", err, deps)
	}
}

func TestBarsStandOnZero(t *testing.T) {
	p := display.Histogram([]int{1, 1, 3}, 0).With(display.Scatter([]int{2}, []int{-2}))
	// The two counts are marked, and the empty bin is not.
	if got := strings.Count(p.String(), "•"); got != 2 {
		t.Errorf("got %d bars:\n%v", got, p)
	}
	img, _ := picture(t, p)
	x, y := img.Bounds().Dx(), img.Bounds().Dy()
	filled := func(x, y int) bool { _, _, _, alpha := img.At(x, y).RGBA(); return alpha > 0x8000 }
	if !filled(x/5, y/3) || filled(x/5, y*2/3) {
		t.Error("the first bar does not run from 0 to 2")
	}
}

func savedSVG(t *testing.T, p *display.Plot) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.svg")
	if err := p.Save(path); err != nil {
		t.Fatal(err)
	}
	svg, _ := os.ReadFile(path)
	return string(svg)
}

func TestTicksCanBeRead(t *testing.T) {
	// Each of these labels is some 100 pixels wide.
	times := display.Line([]int64{1_700_000_000_000, 1_700_000_003_000}, []int{1, 2})
	for width, most := range map[int]int{640: 5, 250: 2} {
		if got := strings.Count(savedSVG(t, times.Size(width, 200)), "e12<"); got == 0 || got > most {
			t.Errorf("%d pixels have %d labels", width, got)
		}
	}
	// One label gives a key no scale.
	if svg := savedSVG(t, display.HeatMap(tensor.Linspace(0.01, 0.99, 200).Reshape(1, -1))); strings.Count(svg, ">0.") < 2 {
		t.Errorf("the key has too few labels: %s", readMarkup(t, svg))
	}
}

func TestDifferencesTooSmallToDrawAreNoted(t *testing.T) {
	contains(t, display.Line([]int64{1 << 60, 1<<60 + 5}).String(), "y is constant to 13 digits")
	contains(t, display.Line([]float64{5, math.Nextafter(5, 6)}).String(), "y is constant to 13 digits")
	contains(t, display.Line([]float64{1e-300, 3e-300}).String(), "y is within 1e-290 of 0")
	contains(t, display.Histogram([]float64{1e15, 1e15 + 3}, 0).String(), "x is constant to 13 digits")
	contains(t, display.HeatMap([][]float64{{1e-300, 3e-300}}).String(), "the matrix is within 1e-290 of 0")
	if got := display.Line([]int{0, 0}, []int{7, 7}).String(); strings.Contains(got, " is ") {
		t.Errorf("got\n%s", got)
	}
}

func TestAnSVGNamesFontsThatAnyMachineHas(t *testing.T) {
	const title = `style="font-family:Liberation Sans;`
	svg := savedSVG(t, display.Line([]int{1}).Title(title))
	if texts := strings.Count(svg, "<text"); texts == 0 || strings.Count(svg, "Arial,sans-serif;") != texts {
		t.Errorf("got %s", svg)
	}
	contains(t, readMarkup(t, svg), title)
}

func TestOneImageWithItsChannelsLast(t *testing.T) {
	for _, channels := range []int{1, 3, 4} {
		image := tensor.Rand(6, 9, channels)
		if got, want := display.ImageGrid(image).String(), display.ImageGrid(image.Unsqueeze(0)).String(); got != want {
			t.Errorf("with %d channels, got\n%s\nwant\n%s", channels, got, want)
		}
	}
}

func TestLargeImagesAreNotedAsSampled(t *testing.T) {
	contains(t, display.ImageGrid(tensor.Ones(1).Expand(8, 3000)).String(), "1 pixel in 3 each way")
}

func TestHeatMapSaysWhatItShows(t *testing.T) {
	p := display.HeatMap([][]float64{{1, math.Inf(-1)}}).XLabel("guess").YLabel("label")
	contains(t, readMarkup(t, savedSVG(t, p)), "|-Inf|")
	contains(t, p.String(), "rows: label · columns: guess")
}

// In a font that is wider than expected, a note at the right edge would lose its last digits.
func TestANoteStartsAtTheLeft(t *testing.T) {
	svg := savedSVG(t, display.Line([]float64{1, math.NaN()}))
	if !regexp.MustCompile(`<text x="\d(\.\d+)?"[^>]*>1 NaN`).MatchString(svg) {
		t.Errorf("got %.1000s", svg)
	}
}
