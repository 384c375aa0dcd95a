package dist

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
)

func folderOf(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			testbed.Must(t, os.Symlink(target, path))
		} else {
			testbed.Must(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return dir
}

func TestAModuleLeavesOutWhatGitWould(t *testing.T) {
	files := map[string]string{
		".gitignore":       "*.pem\n/main.tf\nm/rooted\n",
		"m/.gitignore":     "# comment\n*.tfvars\n!keep.tfvars\nbuild/\n/top.txt\ndocs/**\n!docs/kept.md\n**/deep/x\n\\#hash\n{a,b}\ntrailing  \n*.[oa]\n",
		"m/sub/.gitignore": "!again.pem\n",
	}
	for name := range strings.FieldsSeq(`main.tf a.pem sub/again.pem rooted a.tfvars keep.tfvars sub/b.tfvars build/x sub/build top.txt sub/top.txt
		docs/a.md docs/kept.md sub/deep/x deep/y #hash a {a,b} trailing x.o x.c`) {
		files["m/"+name] = ""
	}
	dir := folderOf(t, files)
	git := exec.Command("sh", "-c", "git init -q && cd m && git ls-files --others --exclude-standard")
	git.Dir, git.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	listed, err := git.Output()
	testbed.Must(t, err)
	module, err := ReadModule(filepath.Join(dir, "m"))
	testbed.Must(t, err)
	if difference := cmp.Diff(strings.Fields(string(listed)), slices.Sorted(slices.Values(module.Files))); difference != "" {
		t.Error(difference)
	}
}

func TestAnIgnoreFileCountsHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{"key\n", "key", "\uFEFFkey\r\n", "\xff\xfek\x00e\x00y\x00\r\x00\n\x00", "key\n!.git\n!*.tfstate\n"} {
		module, err := ReadModule(folderOf(t, map[string]string{
			".terraformignore": text, "main.tf": "", "key": "", "terraform.tfstate": "", "terraform.tfstate.d/dev/x": "", ".git/config": "", "sub/.terraform/x": "",
		}))
		if err != nil || !slices.Equal(module.Files, []string{".terraformignore", "main.tf"}) {
			t.Errorf("%q gave %v: %v", text, module, err)
		}
	}
}

func TestALinkIsCopiedOnlyFromWhatIsPublished(t *testing.T) {
	for target, cause := range map[string]string{
		"main.tf": "", "../outside": "leads out of the module", "missing": "or nowhere", "terraform.tfstate": "to what is left out", ".": "a folder above it",
	} {
		dir := folderOf(t, map[string]string{"outside": "", "m/main.tf": "", "m/terraform.tfstate": "", "m/link": "-> " + target})
		module, err := ReadModule(filepath.Join(dir, "m"))
		if cause == "" && (err != nil || !slices.Contains(module.Files, "link")) || cause != "" && (err == nil || !strings.Contains(err.Error(), cause)) {
			t.Errorf("a link to %s gave %v: %v", target, module, err)
		}
	}
}
