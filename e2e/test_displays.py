"""What notebooks show: gophernotes' whole surface, and gox's own pictures."""
import base64
import html.parser
import os
import tempfile
import unittest

import nbconvert
import nbformat

from test_kernel_notebook import execute

HTML, JS, JPEG, JSON, LATEX = "text/html", "application/javascript", "image/jpeg", "application/json", "text/latex"
MARKDOWN, PDF, PNG, SVG, TEXT = "text/markdown", "application/pdf", "image/png", "image/svg+xml", "text/plain"

SETUP = """import (
	"display"
	"github.com/gopherdata/gophernotes"
)
img := image.NewGray(image.Rect(0, 0, 3, 2))
var pngFile, jpegFile bytes.Buffer
png.Encode(&pngFile, img)
jpeg.Encode(&jpegFile, img, nil)
os.WriteFile("a.png", pngFile.Bytes(), 0o666)
pdfFile := []byte("%PDF-1.4")
const svg = `<svg xmlns="http://www.w3.org/2000/svg"/>`"""

# Each cell, and what it must show beside its text. None stands for any content.
FUNCTIONS = {
    'display.HTML("<b>x</b>")': {HTML: "<b>x</b>"},
    'gophernotes.Markdown("*x*")': {MARKDOWN: "*x*"},
    'display.JavaScript("1")': {JS: "1"},
    'display.JSON(map[string]interface{}{"a": []int{1}})': {JSON: {"a": [1]}},
    'display.Latex("x^2")': {LATEX: "$x^2$"},
    'display.Math("$x^2$")': {LATEX: "$$x^2$$"},
    "display.SVG(svg)": {SVG: '<svg xmlns="http://www.w3.org/2000/svg"/>'},
    "display.PNG(pngFile.Bytes())": {PNG: None},
    "display.JPEG(jpegFile.Bytes())": {JPEG: None},
    "display.PDF(pdfFile)": {PDF: None},
    "display.Image(img)": {PNG: None},
    'display.File(display.MIMETypePNG, "a.png")': {PNG: None},
    'display.File("", "a.png")': {PNG: None},
    'display.Any(display.MIMETypeHTML, strings.NewReader("<i>"))': {HTML: "<i>"},
    "display.Auto(jpegFile.Bytes())": {JPEG: None},
    "display.Auto(img)": {PNG: None},
    'display.MakeData(display.MIMETypeMarkdown, "# x")': {MARKDOWN: "# x"},
    'display.MakeData3(display.MIMETypeHTML, "plain", "<p>")': {HTML: "<p>", TEXT: "plain"},
    'display.MIME(display.MIMEMap{"text/csv": "a", display.MIMETypeText: "t"}, nil)': {"text/csv": "a", TEXT: "t"},
    'Display(display.Data{Data: display.MIMEMap{"text/html": "h", "text/plain": "t"}})': {HTML: "h", TEXT: "t"},
    "img": {PNG: None},
    "png.Decode(bytes.NewReader(pngFile.Bytes()))": {PNG: None},
    """type stripes struct{}
func (stripes) ColorModel() color.Model { return color.GrayModel }
func (stripes) Bounds() image.Rectangle { return image.Rect(0, 0, 4, 4) }
func (stripes) At(x, y int) color.Color { return color.Gray{uint8(60 * x)} }
stripes{}""": {PNG: None},
}

RENDERERS = {
    "Renderer": ('Render() display.Data { return display.HTML("r") }', {HTML: "r"}),
    "SimpleRenderer": ('SimpleRender() map[string]interface{} { return display.MIMEMap{"text/html": "s"} }', {HTML: "s"}),
    "HTMLer": ('HTML() string { return "h" }', {HTML: "h"}),
    "JavaScripter": ('JavaScript() string { return "j" }', {JS: "j"}),
    "JPEGer": ("JPEG() []byte { return jpegFile.Bytes() }", {JPEG: None}),
    "JSONer": ('JSON() map[string]interface{} { return map[string]interface{}{"a": 1} }', {JSON: {"a": 1}}),
    "Latexer": ('Latex() string { return "$l$" }', {LATEX: "$l$"}),
    "Markdowner": ('Markdown() string { return "m" }', {MARKDOWN: "m"}),
    "PDFer": ("PDF() []byte { return pdfFile }", {PDF: None}),
    "PNGer": ("PNG() []byte { return pngFile.Bytes() }", {PNG: None}),
    "SVGer": ("SVG() string { return svg }", {SVG: None}),
}

CONSTANTS = dict(HTML=HTML, JavaScript=JS, JPEG=JPEG, JSON=JSON, Latex=LATEX, Markdown=MARKDOWN, PDF=PDF, PNG=PNG, SVG=SVG, Text=TEXT)
SIGNATURES = {PNG: b"\x89PNG", JPEG: b"\xff\xd8\xff", PDF: b"%PDF-"}


class Tags(html.parser.HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.names, self.attributes, self.sources = set(), set(), []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.attributes.update(dict(attributes))
        self.sources += [value for name, value in attributes if name == "src"]


class Displays(unittest.TestCase):
    def test_the_gophernotes_surface(self):
        folder = os.path.realpath(self.enterContext(tempfile.TemporaryDirectory()))
        shown = dict(FUNCTIONS)
        for name, (method, want) in RENDERERS.items():
            shown[f"type my{name} struct{{}}\nfunc (my{name}) {method}\nvar _ display.{name} = my{name}{{}}\nmy{name}{{}}"] = want
        printed = {
            "fmt.Println(" + ", ".join("display.MIMEType" + name for name in CONSTANTS) + ")": " ".join(CONSTANTS.values()) + "\n",
            "%go111module on\n$ls a.png": "a.png\n",
            "%%\nfmt.Println(1)": "1\n",
            "func main() { fmt.Println(2) }": "2\n",
        }
        cells = {cell.source: cell.outputs for cell in execute(f"%cd {folder}", SETUP, "%help", *shown, *printed).cells}
        self.assertIn("$COMMAND", cells["%help"][0].text)
        for source, want in printed.items():
            self.assertEqual([output.text for output in cells[source]], [want])
        for source, want in shown.items():
            with self.subTest(source):
                (output,) = cells[source]
                self.assertEqual(output.output_type, "display_data" if source.startswith("Display") else "execute_result")
                self.assertEqual(set(output.data), {TEXT, *want})
                for kind, content in want.items():
                    if kind in SIGNATURES:
                        self.assertTrue(base64.b64decode(output.data[kind]).startswith(SIGNATURES[kind]))
                    elif content is not None:
                        self.assertEqual(output.data[kind], content)
        self.assertEqual(cells["img"][0].metadata, {PNG: {"width": 3, "height": 2}})

    def test_pictures_survive_saving_and_nbconvert(self):
        pictures = {
            'x := map[string]*tensor.Tensor{"<script>": tensor.Randn(50, 50)}\nx["<script>"]': HTML,
            "%mem": HTML,
            "%mem map": HTML,
            "%mem timeline": PNG,
            'display.Line(tensor.Randn(1000)).Title("<script>")': PNG,
            'symbol.Trace(nn.NewLinear(4, 2), 1, 4).Bind(storage.CPU(0), symbol.Shapes{"data": {1, 4}})': HTML,
            'bar := display.NewProgress("<script>", 9000)\nfor range 5000 { bar.Add(1) }': HTML,
            'curve := display.NewCurve("loss")\nfor i := range 5001 { curve.Add("a", i, 1) }': PNG,
        }
        notebook = nbformat.reads(nbformat.writes(execute(*pictures)), as_version=4)
        page, _ = nbconvert.HTMLExporter().from_notebook_node(notebook)
        for cell in notebook.cells:
            picture, line = cell.outputs
            self.assertEqual((set(picture.data), set(line.data)), ({TEXT, pictures[cell.source]}, {TEXT, HTML}), cell.source)
            tags = Tags(picture.data.get(HTML, "") + line.data[HTML])
            # JupyterLab keeps these in a notebook that is not trusted.
            self.assertLessEqual(tags.names, {"div", "span", "b", "img", "table", "thead", "tbody", "tr", "th", "td"})
            self.assertLessEqual(tags.attributes, {"style", "class", "title", "src", "alt"})
            for source in tags.sources:
                self.assertTrue(source.startswith("data:image/") and source in page)
            self.assertTrue(picture.data.get(PNG, "").strip() in page)
        self.assertIn("55% 5000/9000", page)
        self.assertIn("5000  step", notebook.cells[-1].outputs[0].data[TEXT])
