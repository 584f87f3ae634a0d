package session

import (
	"fmt"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

type engineChoice struct {
	name  string
	start func(engine.Host) engine.Engine
}

// Engines lists the engines in this build. The first is the default.
func Engines() []string { return lists.Map(engines, func(e engineChoice) string { return e.name }) }

// CheckEngine says what is wrong with a value for Options.Engine, if anything.
func CheckEngine(name string) error {
	_, err := findEngine(name)
	return err
}

func findEngine(name string) (engineChoice, error) {
	if e, ok := lists.Find(engines, func(e engineChoice) bool { return name == "" || name == e.name }); ok {
		return e, nil
	}
	if name == "ixgo" {
		return engineChoice{}, fmt.Errorf("this gox was built with the tag noixgo, which leaves out the engine %s", name)
	}
	return engineChoice{}, fmt.Errorf("%q is not an engine; want %s", name, strings.Join(Engines(), " or "))
}
