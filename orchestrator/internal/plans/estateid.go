package plans

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/remedy"
)

// estateID identifies the estate that plans were made for. Units' names would
// not do, since each environment's folder tends to hold the same ones.
type estateID struct {
	// InCheckout is its path from the top of its git checkout, if it is in one.
	InCheckout string `json:"in_checkout,omitempty"`
	Root       string `json:"root"`
	OutDir     string `json:"out_dir"`
}

func identifyEstate(root, outDir string) estateID {
	o := estateID{Root: root, OutDir: outDir}
	for top := root; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			inside, _ := filepath.Rel(top, root) // top is at or above root
			o.InCheckout = filepath.ToSlash(inside)
			break
		}
	}
	return o
}

// CheckEstate refuses plans that are known to be for another estate than that at
// root. Plans that were carried elsewhere can be placed only in a git checkout.
func (f *Folder) CheckEstate(root string) error {
	then, now := f.index.Estate, identifyEstate(root, f.dir)
	planned, asked := then.InCheckout, now.InCheckout
	if planned == "" || asked == "" {
		if then.OutDir != now.OutDir {
			return nil
		}
		planned, asked = then.Root, now.Root
	}
	if planned != asked {
		return remedy.Add(fmt.Errorf("the plans in %s are for the estate at %q, not %q", f.dir, planned, asked), "check --dir, or plan again")
	}
	return nil
}
