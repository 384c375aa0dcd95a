package init_test

import (
	"strings"
	"testing"
)

func TestInvisiblePipedFilesReachTheCommandTheyAreFor(t *testing.T) {
	eachClient(t, func(w world) {
		w.unit("a", "acme/widget")
		w.Write("a/name.tf", "variable \"name\" { default = \"the default\" }\noutput \"name\" { value = var.name }\n")
		const plan = `tfcache run -- plan -var-file=<(echo 'name = "piped"')`
		if result := w.OK("bash", "-c", plan); !strings.Contains(result.Stdout, `name = "piped"`) {
			w.t.Errorf("the init before the plan used the pipe up: %s", result)
		}

		w.remove("a/.terraform")
		w.Typing(`path = "piped.tfstate"`).OK("tfcache", "run", "--", "init", "-backend-config=/dev/stdin")
		if backend := w.Read("a/.terraform/terraform.tfstate"); !strings.Contains(backend, "piped.tfstate") {
			w.t.Errorf("the backend has other settings: %s", backend)
		}

		w.unit("b")
		if result := w.Run("bash", "-c", plan); result.Exit != 1 || !strings.Contains(result.Stderr, "can be read only once") {
			w.t.Errorf("two units shared a pipe: %s", result)
		}
	})
}
