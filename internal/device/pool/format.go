package pool

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/textfmt"
)

// FormatBytes writes a size in binary units to three significant figures, or
// four from 1000 to 1023: "0 B", "512 B", "4.00 KiB", "23.5 GiB", "-128 MiB".
func FormatBytes(n int64) string {
	if -1024 < n && n < 1024 {
		return strconv.FormatInt(n, 10) + " B"
	}
	size, sign := float64(n)/1024, ""
	if n < 0 {
		size, sign = -size, "-"
	}
	unit := 0
	for ; size >= 1023.5; unit++ {
		size /= 1024
	}
	return sign + textfmt.ThreeFigures(size) + " " + "KMGTPE"[unit:unit+1] + "iB"
}

// ParseBytes reads a size such as "4096", "512MiB" or "1.5 GB", in either case.
// KB to TB are powers of 1000. KiB to TiB, and a bare K to T, are powers of 1024.
func ParseBytes(text string) (int64, error) {
	if m := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text))); m != nil {
		size, _ := new(big.Rat).SetString(m[1])
		if prefix, unit := m[2], m[3]; prefix != "" {
			base := big.NewRat(1024, 1)
			if unit == "B" {
				base.SetInt64(1000)
			}
			for range strings.Index("KMGT", prefix) + 1 {
				size.Mul(size, base)
			}
		}
		bytes := new(big.Int).Quo(size.Num(), size.Denom())
		if !bytes.IsInt64() || bytes.Int64() > MaxBuffer {
			return 0, fmt.Errorf("%q is too large a size", text)
		}
		if m[2] != "" || size.IsInt() {
			return bytes.Int64(), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size; want bytes, or a number with KiB, MiB, GiB, TiB, KB, MB, GB or TB, as in 1.5GiB", text)
}

var sizePattern = regexp.MustCompile(`^(\d{1,30}(?:\.\d{1,30})?) *(?:([KMGT])(IB|B|)|B?)$`)

// ParseLimit reads a size above zero, or "off", which gives 0.
func ParseLimit(text string) (int64, error) {
	if strings.EqualFold(text, "off") {
		return 0, nil
	}
	bytes, err := ParseBytes(text)
	if err != nil {
		return 0, fmt.Errorf("%w, or off", err)
	} else if bytes == 0 {
		return 0, fmt.Errorf("a limit of %s would allow nothing; want a size above zero, or off", text)
	}
	return bytes, nil
}
