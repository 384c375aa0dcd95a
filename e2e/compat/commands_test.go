package compat

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
	// A flag's line has its short form, its name, and a word for its value or the choices.
	flagInHelp = regexp.MustCompile(`(?m)^  (?:(-\w), |    )--([\w-]+)\S*(?: (\S+))?  `)
)

func (e *examination) examineCommands() {
	for _, match := range commandInHelp.FindAllStringSubmatch(e.OK("tfcache", "--help").Stdout, -1) {
		command := match[1]
		e.note("command %s", command)
		var names []string
		for _, flag := range flagInHelp.FindAllStringSubmatch(e.OK("tfcache", command, "--help").Stdout, -1) {
			short, name, value := flag[1], flag[2], flag[3]
			switch {
			case value == "":
				e.note("flag %s --%s", command, name)
			case strings.Contains(value, "|"):
				for choice := range strings.SplitSeq(value, "|") {
					e.note("flag %s --%s %s", command, name, choice)
				}
			default:
				e.note("flag %s --%s VALUE", command, name)
			}
			if short != "" {
				e.note("flag %s %s", command, short)
			}
			if name != "help" && name != "config" {
				names = append(names, name)
			}
		}
		if command != "help" && command != "completion" {
			e.examineSettings(command, names)
		}
	}
	e.examineListVariables()
}

// examineSettings finds which flags a command also takes from the config file and
// the environment, without letting it run. The file gives each flag a list, which
// is an error unless the flag repeats, or unless the environment overrides the file.
func (e *examination) examineSettings(command string, flags []string) {
	var file string
	var env []string
	for _, flag := range flags {
		key := strings.ReplaceAll(flag, "-", "_")
		file += key + ` = ["a", "b"]` + "\n"
		env = append(env, "TFCACHE_"+strings.ToUpper(key)+"=?")
	}
	args := []string{command, "--config", e.Write(e.Home+"/lists.hcl", file)}
	switch command {
	case "export", "import", "exec":
		args = append(args, "argument")
	case "withdraw":
		args = append(args, "module", "acme/pet/null", "1.0.0")
	}
	fromFile := e.With("TFCACHE_CACHE_DIR=").Run("tfcache", args...).Stderr
	fromBoth := e.With(env...).Run("tfcache", args...).Stderr
	if !strings.Contains(fromBoth, `TFCACHE_OFFLINE: "?"`) {
		e.t.Errorf("%s did not get as far as applying its settings: %s", command, fromBoth)
	}
	for i, flag := range flags {
		key := strings.ReplaceAll(flag, "-", "_")
		e.note("config-key %s %s", command, key) // an unknown key would have stopped it sooner
		if complaint := fmt.Sprintf("lists.hcl:%d: %s: ", i+1, key); strings.Contains(fromFile, complaint) && !strings.Contains(fromBoth, complaint) {
			e.note("variable %s TFCACHE_%s", command, strings.ToUpper(key))
		}
	}
}

// examineListVariables covers the flags that repeat. They take any text at first,
// so each is given a value that its command then quotes.
func (e *examination) examineListVariables() {
	const odd = "odd~value"
	e.Write("estate/main.tf", "terraform {\n  backend \"local\" {}\n}\n")
	serve := "serve --listen 127.0.0.1:0 --until-file main.tf"
	for variable, args := range map[string]string{
		"FILTER": "graph", "PLATFORM": "lock", "ALLOW_HOST": serve, "ALLOW_PROVIDER": serve, "DENY_PROVIDER": serve,
		"ALLOW_PRIVATE": serve, "TLS_NAME": serve, "OIDC_CLAIM": serve + " --oidc-issuer https://issuer.example.test --oidc-audience a",
		"CONFIG": "version",
	} {
		words := strings.Fields(args)
		if got := e.In("estate").With("TFCACHE_"+variable+"="+odd).Run("tfcache", words...); strings.Contains(got.Stderr, odd) {
			e.note("variable %s TFCACHE_%s", words[0], variable)
		}
	}
}
