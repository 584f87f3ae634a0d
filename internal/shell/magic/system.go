package magic

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/lang/waits"
)

var systemMagics = []*Magic{
	{
		Name: "!", Arguments: "COMMAND", Effect: OnImports, Next: files,
		Summary: "Runs a command in the system's shell.",
		Details: "The text is passed as typed, with no Go values put in. It reads no input. " +
			"A line that ends in a space and a backslash goes on. A status other than 0 stops the cell.",
		Run: shell,
	},
	{
		Name: "%cd", Arguments: "[DIR]", Effect: OnImports, Next: nextOfCd,
		Summary: "Changes the current directory, and prints it.",
		Details: "With no DIR it goes home, and with `-` back. Imports follow the new directory's module.",
		Run:     changeDirectory,
	},
	{
		Name: "%env", Arguments: "[NAME[=VALUE]]", Effect: OnImports, Next: nextOfEnv,
		Summary: "Lists the environment, shows one variable, or sets it.",
		Details: "Quotes around VALUE are removed. The list hides values whose names suggest a secret, since notebooks get shared.",
		Run:     environment,
	},
	{
		Name: "%%writefile", Arguments: "[-a] FILE", Next: flagAndFile("-a"),
		Summary: "Writes the rest of the cell to a file.",
		Details: "`-a` appends. In a path, here and in other magics, `~`, `$NAME` and `${NAME}` come from the environment.",
		Run:     writeFile,
	},
}

func shell(c *Call) error {
	if c.Args == "" {
		return c.usageError("it needs a command")
	}
	if c.Args[0] == '*' {
		return errBuildDirectory
	}
	cmd := shellCommand(c.Args)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return waits.RunGroup(cmd)
}

func changeDirectory(c *Call) error {
	dir := strings.Trim(c.Args, `"'`)
	switch dir {
	case "":
		dir = "~"
	case "-":
		if dir = os.Getenv("OLDPWD"); dir == "" {
			return errors.New("there is no previous directory")
		}
	}
	dir, err := expandPath(dir)
	if err != nil {
		return err
	}
	previous, _ := os.Getwd() // it may have been removed; leaving it must still work
	if err := os.Chdir(dir); err != nil {
		return err
	}
	current, err := os.Getwd()
	if err != nil {
		return err
	}
	fmt.Println(current)
	return errors.Join(os.Setenv("OLDPWD", previous), os.Setenv("PWD", current))
}

var secretName = regexp.MustCompile(`(?i)KEY|TOKEN|SECRET|PASSW`)

// entryName returns the NAME of the environment's NAME=VALUE.
func entryName(entry string) string { return strings.SplitN(entry, "=", 2)[0] }

func environment(c *Call) error {
	if c.Args == "" {
		for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
			if name := entryName(entry); secretName.MatchString(name) {
				entry = name + "=<hidden>"
			}
			fmt.Println(entry)
		}
		return nil
	}
	if name, value, sets := c.Setting(); sets {
		return os.Setenv(name, value)
	}
	value, ok := os.LookupEnv(c.Args)
	if !ok {
		return fmt.Errorf("%s is not set", c.Args)
	}
	fmt.Println(value)
	return nil
}

// Setting reads the arguments of %env.
func (c *Call) Setting() (name, value string, sets bool) {
	i := strings.IndexAny(c.Args, "= \t")
	if i < 0 {
		return c.Args, "", false
	}
	value = strings.TrimPrefix(strings.TrimSpace(c.Args[i:]), "=")
	return c.Args[:i], unquoted(strings.TrimSpace(value)), true
}

// unquoted removes quotes that enclose the whole of a value.
func unquoted(value string) string {
	if n := len(value); n >= 2 && (value[0] == '"' || value[0] == '\'') && strings.IndexByte(value[1:], value[0]) == n-2 {
		return value[1 : n-1]
	}
	return value
}

func writeFile(c *Call) error {
	path, rest, appending, err := c.file("one file", "-a", "--append")
	if len(rest) > 0 {
		return c.usageError("it needs one file")
	} else if err != nil {
		return err
	}
	content := c.Body.Text
	if content != "" && !strings.HasSuffix(content, "\n") {
		content += "\n"
	}
	if appending {
		err = appendFile(path, content)
	} else {
		err = atomicfile.WriteBytes(path, []byte(content))
	}
	if err == nil {
		fmt.Printf("wrote %s to %s\n", textfmt.Plural(len(content), "byte"), path)
	}
	return err
}

func appendFile(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	old, err := file.Stat()
	if err == nil {
		if _, err = file.WriteString(content); err != nil && old.Mode().IsRegular() {
			err = errors.Join(err, file.Truncate(old.Size())) // a full disk may have taken a part
		}
	}
	return errors.Join(err, file.Close())
}

var environmentReference = regexp.MustCompile(`\$\{\w+\}|\$\w+`)

// expandPath puts in the home directory and the environment's values. A $NAME that
// is not set stays, since a file can be so named, but such a ${NAME} is an error.
func expandPath(path string) (_ string, err error) {
	path = environmentReference.ReplaceAllStringFunc(expandHome(path), func(reference string) string {
		name := strings.Trim(reference, "${}")
		if value, ok := os.LookupEnv(name); ok {
			return value
		} else if reference[1] == '{' {
			err = fmt.Errorf("%s is not set in the environment", name)
		}
		return reference
	})
	return path, err
}

func expandHome(path string) string {
	home, err := os.UserHomeDir()
	if err != nil || path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	return filepath.Join(home, path[1:])
}
