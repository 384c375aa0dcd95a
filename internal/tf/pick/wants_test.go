package pick

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/tf/client"
)

func TestWhatAUnitWantsInstalled(t *testing.T) {
	t.Setenv("PATH", "")
	requires := func(constraint string) string {
		return fmt.Sprintf("terraform {\n  required_version = %q\n}\n", constraint)
	}
	type files = map[string]string
	for name, test := range map[string]struct {
		files files
		env   []string
		want  string
	}{
		"nothing":             {files{"main.tf": ""}, nil, "[the newest OpenTofu the newest Terraform]"},
		"a version":           {files{".terraform-version": "v1.5.7\n", "main.tf": requires("> 2")}, nil, "[Terraform 1.5.7]"},
		"a BOM and CRLF":      {files{".opentofu-version": "\ufeff1.9.1\r\n"}, nil, "[OpenTofu 1.9.1]"},
		"UTF-16":              {files{".opentofu-version": "\xff\xfe1\x00.\x009\x00.\x001\x00"}, nil, "[OpenTofu 1.9.1]"},
		"a series":            {files{"mise.toml": "[tools]\nterraform = \"1.9\"\n"}, nil, `[the newest Terraform that is "~> 1.9.0"]`},
		"asdf's fallback":     {files{".tool-versions": "terraform 1.9.8 system\n"}, nil, "[Terraform 1.9.8]"},
		"a pattern":           {files{".terraform-version": "latest:^1.5"}, nil, `[the newest Terraform that matches "^1.5"]`},
		"the least":           {files{".terraform-version": "min-required", "main.tf": requires(">= 1.6")}, nil, `[the oldest Terraform that is ">= 1.6"]`},
		"tenv's variable":     {files{".terraform-version": "1.5.7"}, []string{"TFENV_TERRAFORM_VERSION=1.9.8"}, "[Terraform 1.9.8]"},
		"an exact constraint": {files{"main.tf": requires("= 1.5.7")}, nil, "[OpenTofu 1.5.7 Terraform 1.5.7]"},
		"an override":         {files{"main.tofu": requires("1.6.0"), "override.tofu": requires("1.9.1")}, nil, "[OpenTofu 1.9.1]"},
		"a module that calls itself": {
			files{"main.tofu": requires(">= 1.6") + `module "m" { source = "./m" }`, "m/main.tf": requires("< 1.9") + `module "m" { source = "../m" }`},
			nil, `[the newest OpenTofu that is ">= 1.6,< 1.9"]`,
		},
		"no release": {files{".terraform-version": "../../x"}, nil, `.terraform-version asks for Terraform "../../x", which is no release`},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for name, text := range test.files {
				path := filepath.Join(dir, name)
				if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
					t.Fatal(err)
				}
			}
			picker := New(Options{Install: func(_ context.Context, wants []clientrelease.Want) (string, error) {
				return "", fmt.Errorf("%v", wants)
			}})
			_, err := picker.For(t.Context(), client.Call{Dir: dir, Args: []string{"plan"}, Env: test.env})
			if err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %s", err, test.want)
			}
		})
	}
}
