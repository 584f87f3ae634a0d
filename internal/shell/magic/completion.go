package magic

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/shell/assist"
)

// The values of Magic.Next.

type next = func(s Session, earlier []string) assist.Argument

var (
	files       = each(assist.Argument{Operand: assist.File})
	definitions = each(assist.Argument{Operand: assist.Definition})
	goCode      = each(assist.Argument{Operand: assist.Code})
	nextOfCd    = first(assist.Argument{Operand: assist.Folder})
	nextOfHelp  = first(assist.Argument{Operand: assist.MagicName})
)

func each(a assist.Argument) next { return func(Session, []string) assist.Argument { return a } }

func first(a assist.Argument) next {
	return func(_ Session, earlier []string) assist.Argument { return onlyFirst(earlier, a) }
}

func onlyFirst(earlier []string, a assist.Argument) assist.Argument {
	if len(earlier) > 0 {
		return assist.Argument{}
	}
	return a
}

func oneOf(words ...string) next { return first(assist.Argument{Words: words}) }

// unused returns the words that have not been given yet.
func unused(earlier []string, words ...string) []string {
	rest, _ := takeFlag(words, earlier...)
	return rest
}

func flagAndFile(flag string) next {
	return func(_ Session, earlier []string) assist.Argument {
		a := assist.Argument{Words: unused(earlier, flag)}
		if others, _ := takeFlag(earlier, flag); len(others) == 0 {
			a.Operand = assist.File
		}
		return a
	}
}

func nextOfMem(_ Session, earlier []string) assist.Argument {
	if len(earlier) == 0 {
		return assist.Argument{Words: slices.Collect(maps.Keys(memCommands)), Operand: assist.Variable}
	}
	command, rest := earlier[0], earlier[1:]
	values := map[string][]string{"auto": {"on", "off"}, "idle": {"off"}, "limit": {"off"}, "pool": pool.Types()}[command]
	switch takesDevice := command == "limit" || command == "pool"; {
	case command == "snapshot":
		return onlyFirst(rest, assist.Argument{Operand: assist.File})
	case takesDevice && len(rest) == 0:
		values = append(values, deviceNames()...)
	case takesDevice && (strings.HasPrefix(rest[0], "cpu") || strings.HasPrefix(rest[0], "gpu")):
		rest = rest[1:]
	}
	return onlyFirst(rest, assist.Argument{Words: values})
}

func nextOfDevice(_ Session, earlier []string) assist.Argument {
	return onlyFirst(earlier, assist.Argument{Words: deviceNames()})
}

// deviceNames lists the devices that have been asked for, and the GPUs.
func deviceNames() []string {
	names := lists.Map(pool.Devices(), (*pool.Device).String)
	count, _ := driver.Count() // without a driver there are none
	for index := range count {
		names = append(names, fmt.Sprint("gpu:", index))
	}
	return names
}

func nextOfGoroutines(s Session, earlier []string) assist.Argument {
	if len(earlier) == 0 || earlier[0] != "stop" || slices.Contains(earlier, "all") {
		return onlyFirst(earlier, assist.Argument{Words: []string{"stop"}})
	}
	words := lists.Map(ids(s.Goroutines()), strconv.Itoa)
	if len(earlier) == 1 {
		words = slices.Insert(words, 0, "all")
	}
	return assist.Argument{Words: unused(earlier, words...)}
}

func nextOfEnv(_ Session, earlier []string) assist.Argument {
	return onlyFirst(earlier, assist.Argument{Words: lists.Map(os.Environ(), entryName)})
}

// timeitOptionsThen offers the options, each of which takes a count.
func timeitOptionsThen(operand assist.Operand) next {
	return func(_ Session, earlier []string) assist.Argument {
		if n := len(earlier); n > 0 && (earlier[n-1] == "-n" || earlier[n-1] == "-r") {
			return assist.Argument{}
		}
		return assist.Argument{Words: unused(earlier, "-n", "-r"), Operand: operand}
	}
}
