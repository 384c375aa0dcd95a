package estate

import (
	"fmt"
	"strings"
	"testing"
)

func TestAUnitsBlocksTakeThePlaceOfThoseForAllUnits(t *testing.T) {
	e := files{"app/main.tf": backend, "net/main.tf": backend, FileName: `
timeout = "1d"
retry "network" { max_attempts = 5 }
before_hook "login" { execute = ["login", unit.name] }
before_hook "check" { execute = ["check"] }
unit "app" {
  timeout = "90s"
  retry "network" { sleep_interval_sec = 0.5 }
  before_hook "login" { execute = ["own", 1] }
}`}.load(t, ".")
	for i, want := range []string{"1m30s 5 500ms [own 1] [check]", "24h0m0s 5 5s [login net] [check]"} {
		s := e.Targets()[i].Supervision
		if got := fmt.Sprint(s.TimeLimit, s.Retries[0].Attempts, s.Retries[0].Wait, s.Hooks[0].Execute, s.Hooks[1].Execute); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAMistakeInAHookOrARetryNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		`timeout = 30`:    `timeout takes a time with its unit`,
		`timeout = "-1s"`: `timeout takes a time with its unit`,
		`retry "mine" {}`: `retry "mine" names no error`,
		`retry "mine" { retryable_errors = ["("] }`:                       `retryable_errors: error parsing regexp`,
		`retry "network" { max_attempts = 0 }`:                            `max_attempts takes a whole number`,
		`retry "network" { max_attempts = 1.5 }`:                          `max_attempts takes a whole number`,
		`retry "network" { sleep_interval_sec = "5s" }`:                   `sleep_interval_sec takes a number of seconds`,
		`before_hook "a" {}`:                                              `Missing required argument`,
		`before_hook "a" { execute = "make check" }`:                      `execute takes a program and its arguments`,
		`before_hook "a" { execute = [] }`:                                `execute takes a program and its arguments`,
		"after_hook \"a\" {\nexecute = [\"a\"]\nsets_env = true\n}":       `Unsupported argument`,
		"after_hook \"a\" {\nexecute = [\"a\"]\ncommands = [\"plna\"]\n}": `there is no command "plna"`,
		"retry \"network\" {}\nretry \"network\" {}":                      `there is already a retry "network"`,
	} {
		_, err := loadFrom(files{"app/main.tf": backend, FileName: text}.writeIn(t, t.TempDir()))
		if err == nil || !strings.HasPrefix(err.Error(), FileName+":") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", text, err)
		}
	}
}
