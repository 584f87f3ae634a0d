package session

import (
	"cmp"
	"errors"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/lang/engine/rtype"
)

// TestOnYaegi runs again the tests whose subject is partly the engine's work.
func TestOnYaegi(t *testing.T) {
	engineUnderTest = "yaegi"
	defer func() { engineUnderTest = "" }()
	t.Run("Transcripts", TestTranscripts)
	for _, test := range []func(*testing.T){
		TestCellsGiveTheCompilersAnswer, TestCompletionSeesTheSession, TestImportsFromTheCurrentModule,
		TestImportsAreWhatGoBuildUses, TestEmbedAgreesWithTheCompiler, TestEmbedInCells, TestDirectivesAboveThePackageClause,
		TestInterruptUnwindsEveryKindOfWait, TestInterruptStopsOnlyTheCellsOwnGoroutines, TestServerOutlivesTheInterruptOfItsCell,
		TestCallbacksOnTheLibrarysGoroutinesOutliveAnInterrupt, TestCellStuckInCompiledCodeIsLeftBehind, TestScriptEndsAsAProgramDoes,
		TestScriptDoesNotRunOnPastAPanicInACallback,
		TestTheFourTraps, TestNothingHiddenHoldsATensor, TestReplacedVariablesLetGo, TestTemporariesDieWithTheirStatement,
		TestHoldersAddUpToLive, TestOutOfMemoryGivesANextStepThatWorks, TestOutOfMemoryNamesHoldersOnAnyGoroutine, TestCellsAreNotKept,
		TestResetFreesWhateverRefersToATensor, TestResetWhileOpsAreInFlight, TestResetLeavesOthersTensors, TestResetRestartsPackagesThatKeptTensors,
		TestFitPredictsTraining, TestFitPredictsRandomPrograms, TestFitChangesNothing, TestFitLeavesAServerAtWork, TestFitStaysInTheProcess,
		TestFitNamesWhatDependsOnARead, TestFitLeavesLongLoops,
		TestAdviceSparesWhatTheCellReads, TestAdviceSaysWhenDeletingCannotHelp, TestAdviceThatChangesTheCell, TestRunningANotebookAgainUndoesAnyEdits,
	} {
		_, name, _ := strings.Cut(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name(), ".Test")
		runApart(t, name, test)
	}
}

func TestYaegiRefusesNewTypesIfTheirLayoutIsUnknown(t *testing.T) {
	check := rtype.Check
	engineUnderTest, rtype.Check = "yaegi", func() error { return errors.New("go9 is strange") }
	defer func() { engineUnderTest, rtype.Check = "", check }()
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expect("x := tensor.Ones(2)\nfunc twice(n int) int { return 2 * n }", "")
	for code, name := range map[string]string{
		"type T int":                             "main.T",
		"var s struct{ io.Reader }":              "struct { io.Reader }",
		"var s interface{ Len() int }":           "interface { Len() int }",
		"func f() { type L int; _ = any(L(1)) }": "main.L",
	} {
		n.expect("fmt.Println(\"ran\")\n"+code, "CompileError: cell ...:2:...: the yaegi engine cannot run this: "+name+
			" needs a run-time type, and go9 is strange; use the default engine\n......")
	}
	n.expect(`net := nn.Sequential{nn.NewLinear(2, 1)}
_, grads := tensor.Grad(nn.Params(net), func() *tensor.Tensor { return net.Forward(x.Reshape(1, 2)).Sum() })
s := []int{twice(2), 1}
slices.Sort(s)
fmt.Println(grads[0].Float32s(), s, struct{ A int }{1}, errors.New("e"))`, "[1 1] [1 4] {1} e")
}

func currentEngine() string { return cmp.Or(engineUnderTest, Engines()[0]) }

func TestAnUnknownEngineIsRefused(t *testing.T) {
	if _, err := New(Options{Engine: "gomacro"}); err == nil || !matches(err.Error()+"\n", `"gomacro" is not an engine; want ...yaegi`) {
		t.Errorf("got %v", err)
	}
}
