package terragrunt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// Assembled is a unit's root module: its source, its own files and its generated ones.
type Assembled struct {
	Dir       string
	downloads string
}

// Assemble has Terragrunt put the root module together, apart from the one that
// its own runs use. The client decides which registry a tfr:// source means.
func (u *Unit) Assemble(ctx context.Context, as *client.Client) (_ Assembled, err error) {
	if u.program.Offline && u.NeedsNetwork() {
		return Assembled{}, remedy.Add(fmt.Errorf("%w, and it would have to download the source", ErrOutOfReach), "leave out --offline")
	}
	// As deep below the unit as in Terragrunt's own runs, relative paths and version files are the same.
	var a Assembled
	if a.downloads, err = atomicfile.TempDir(u.Dir, ".tfcache-terragrunt-"); err != nil {
		if a.downloads, err = os.MkdirTemp(u.program.Scratch, "unit"); err != nil {
			return Assembled{}, err
		}
	}
	if a.Dir, err = u.assembleIn(ctx, a.downloads, as); err != nil {
		a.Remove()
		return Assembled{}, err
	}
	return a, nil
}

func (u *Unit) assembleIn(ctx context.Context, downloads string, as *client.Client) (string, error) {
	config := filepath.Join(downloads, "terragrunt.hcl")
	if err := os.WriteFile(config, u.flatConfig(), 0o600); err != nil {
		return "", err
	}
	said, err := u.program.run(ctx, u.Dir, as, downloads, "run", "--working-dir", u.Dir, "--config", config, "--", "get")
	if err != nil {
		return "", err
	}
	_, dir, reached := strings.Cut(string(said), folderMark)
	if !reached {
		return "", errors.New("terragrunt run ended without starting the client")
	}
	return strings.TrimRight(dir, "\r\n"), nil
}

// Remove deletes the root module. What a killed process leaves is swept up by a later [Unit.Assemble].
func (a Assembled) Remove() { _ = os.RemoveAll(a.downloads) }

// flatConfig is the unit's config with its values worked out, and without the
// dependencies and hooks, which would need a state or have side effects.
func (u *Unit) flatConfig() []byte {
	file := hclwrite.NewEmptyFile()
	terraform := file.Body().AppendNewBlock("terraform", nil).Body()
	if source := u.config.Terraform.Source; source != "" {
		terraform.SetAttributeValue("source", cty.StringVal(source))
	}
	terraform.SetAttributeValue("include_in_copy", stringList(u.config.Terraform.IncludeInCopy))
	terraform.SetAttributeValue("exclude_from_copy", stringList(u.config.Terraform.ExcludeFromCopy))
	if source := u.RemoteSource(); u.config.IAMRole != "" && (strings.HasPrefix(source, "s3::") || strings.Contains(source, ".amazonaws.com")) {
		file.Body().SetAttributeValue("iam_role", cty.StringVal(u.config.IAMRole))
	}
	for name, block := range u.config.Generate {
		if !filepath.IsLocal(block.Path) {
			continue // it is no part of the root module, and would be written among the user's files
		}
		body := file.Body().AppendNewBlock("generate", []string{name}).Body()
		for key, value := range map[string]string{
			"path": block.Path, "contents": block.Contents, "if_exists": block.IfExists, "if_disabled": block.IfDisabled, "comment_prefix": block.CommentPrefix,
		} {
			body.SetAttributeValue(key, cty.StringVal(value))
		}
		body.SetAttributeValue("disable", cty.BoolVal(block.Disable))
		body.SetAttributeValue("disable_signature", cty.BoolVal(block.DisableSignature))
	}
	return file.Bytes()
}

func stringList(texts []string) cty.Value {
	var values []cty.Value
	for _, text := range texts {
		values = append(values, cty.StringVal(text))
	}
	return cty.TupleVal(values)
}
