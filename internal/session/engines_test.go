package session

import (
	"cmp"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// TestOnYaegi runs again the tests whose subject is partly the engine's work.
func TestOnYaegi(t *testing.T) {
	if Engines()[0] == "yaegi" {
		t.Skip("it is the default in this build")
	}
	engineUnderTest = "yaegi"
	defer func() { engineUnderTest = "" }()
	for _, test := range []func(*testing.T){
		TestTranscripts, TestCellsGiveTheCompilersAnswer, TestCompletionSeesTheSession, TestImportsFromTheCurrentModule,
		TestInterruptUnwindsEveryKindOfWait, TestInterruptStopsOnlyTheCellsOwnGoroutines, TestServerOutlivesTheInterruptOfItsCell,
		TestCellStuckInCompiledCodeIsLeftBehind, TestScriptEndsAsAProgramDoes,
		TestTheFourTraps, TestNothingHiddenHoldsATensor, TestReplacedVariablesLetGo, TestTemporariesDieWithTheirStatement,
		TestHoldersAddUpToLive, TestOutOfMemoryGivesANextStepThatWorks, TestOutOfMemoryNamesHoldersOnAnyGoroutine, TestCellsAreNotKept,
		TestRunningANotebookAgainUndoesAnyEdits,
	} {
		_, name, _ := strings.Cut(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name(), ".Test")
		t.Run(name, test)
	}
}

func currentEngine() string { return cmp.Or(engineUnderTest, Engines()[0]) }

func TestAnUnknownEngineIsRefused(t *testing.T) {
	if _, err := New(Options{Engine: "gomacro"}); err == nil || !matches(err.Error()+"\n", `"gomacro" is not an engine; want ...yaegi`) {
		t.Errorf("got %v", err)
	}
}
