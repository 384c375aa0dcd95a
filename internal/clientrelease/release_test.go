package clientrelease

import (
	"slices"
	"testing"
)

func FuzzParseArchive(f *testing.F) {
	for _, seed := range []string{"terraform_1.5.7_linux_amd64.zip", "tofu_1.9.0-rc1_darwin_arm64.tar.gz", "opentofu_1.9.0_linux_amd64.zip", "tofu_1.9.0_amd64.deb", "../_1_a_b.zip"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if archive, ok := ParseArchive(name); ok && archive.Name() != name {
			t.Errorf("%q was read as %q", name, archive.Name())
		}
	})
}

func TestAListSurvivesATier(t *testing.T) {
	for product, names := range map[Product][]string{
		Terraform: {"terraform_1.9.0_linux_amd64.zip", "terraform_1.10.0_darwin_arm64.zip", "terraform_1.10.0_linux_amd64.zip"},
		OpenTofu:  {"tofu_1.9.0-rc1_linux_amd64.zip", "tofu_1.9.0_linux_amd64.tar.gz", "tofu_1.9.0_linux_amd64.zip"},
	} {
		var want []Archive
		for _, name := range names {
			archive, _ := ParseArchive(name)
			want = append(want, archive)
		}
		raw, err := EncodeList(product, want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := parseList(product, raw); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
		for _, page := range []string{"<html>Sign in</html>", "{}", ""} {
			if _, err := parseList(product, []byte(page)); err == nil {
				t.Errorf("%q passed for a list of %s", page, product)
			}
		}
	}
}
