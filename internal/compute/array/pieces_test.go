package array

import (
	"slices"
	"testing"
)

func TestPiecesCoverAViewInOrder(t *testing.T) {
	v := View{Spec: Spec{DType: Uint8, Shape: []int{3, 1, 5, 2}}, Strides: []int{1, 0, 20, 7}, Offset: 4}
	var want []int
	for i := range 3 {
		for j := range 5 {
			want = append(want, 4+i+20*j, 4+i+20*j+7)
		}
	}
	for most := 1; most <= 31; most++ {
		var got []int
		for before, piece := range v.Pieces(most) {
			if before != len(got) || piece.Len() > most {
				t.Errorf("at most %d: a piece of %d comes after %d, but says %d", most, piece.Len(), len(got), before)
			}
			for position := range piece.Len() {
				got = append(got, piece.At(position).Offset)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("at most %d: got the offsets %v, want %v", most, got, want)
		}
	}
}
