package display_test

import (
	"fmt"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/tensor"
)

// A notebook draws a plot, and a terminal prints it.
func Example() {
	rolls := tensor.From([]int{1, 2, 2, 3, 3, 3, 3, 4, 4, 5})
	display.Show(display.Histogram(rolls, 0).Title("rolls").XLabel("value"))
	// Output:
	// rolls
	// 4 ┤                          ▆▆▆▆▆▆▆▆▆▆▆▆
	//   │                          ████████████
	// 3 ┤                          ████████████
	//   │                          ████████████
	//   │                          ████████████
	// 2 ┤              ▇▇▇▇▇▇▇▇▇▇▇▇████████████▇▇▇▇▇▇▇▇▇▇▇▇
	//   │              ████████████████████████████████████
	// 1 ┤  ▄▄▄▄▄▄▄▄▄▄▄▄████████████████████████████████████▄▄▄▄▄▄▄▄▄▄▄▄
	//   │  ████████████████████████████████████████████████████████████
	// 0 ┤  ████████████████████████████████████████████████████████████
	//   └───────┬───────────┬───────────┬────────────┬───────────┬───────
	//           1           2           3            4           5  value
}

type celsius float64

func (c celsius) HTML() string   { return fmt.Sprintf("<b>%.1f</b> °C", float64(c)) }
func (c celsius) String() string { return fmt.Sprintf("%.1f °C", float64(c)) }

func ExampleAuto() {
	bundle := display.Auto(celsius(21.5))
	fmt.Println(bundle.Data[display.MIMETypeHTML])
	fmt.Println(bundle.Data[display.MIMETypeText])
	// Output:
	// <b>21.5</b> °C
	// 21.5 °C
}

func ExampleCurve() {
	bar, curve := display.NewProgress("training", 100), display.NewCurve("loss")
	for step := range 100 {
		curve.Add("train", step, 1/float64(step+1))
		bar.Add(1)
	}
	curve.Done()
	if err := curve.Plot().LogY().Save("loss.svg"); err != nil {
		fmt.Println(err)
	}
}
