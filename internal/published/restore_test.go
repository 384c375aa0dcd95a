package published

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

func TestARecordThatIsDamagedButStillJSONIsRestored(t *testing.T) {
	ctx, s := t.Context(), newSite(t, false)
	store, entry := s.open(), Entry{network, "1.0.0"}
	_, err := publishModule(ctx, store, entry.Version, map[string]string{"main.tf": "", "README.md": "<sound>\u2028"})
	testbed.Must(t, err)
	backup, record, err := store.Backup(ctx, entry)
	testbed.Must(t, err)
	staged := map[registry.Digest]staging.File{}
	testbed.Must(t, store.ReadArchive(ctx, record, record.Archives[0], func(content io.Reader) (err error) {
		staged[record.Archives[0].Digest], err = store.stage(content)
		return err
	}))

	rotten := bytes.Replace(backup.Record, []byte(record.Content.String()), []byte(layout.ID("a")+layout.ID("b")), 1)
	testbed.Must(t, put(ctx, store.vault, layout.PublishedRecord(network.parts(), "1.0.0"), rotten))
	if audit, err := store.Verify(ctx); err != nil || len(audit.Damage) != 1 {
		t.Errorf("verify found %v: %v", audit.Damage, err)
	}
	if _, _, err := store.Backup(ctx, entry); !errors.Is(err, ErrDamaged) {
		t.Errorf("a backup gave: %v", err)
	}

	restore := store.NewRestore()
	_, err = restore.Add(ctx, backup, staged)
	testbed.Must(t, err)
	testbed.Must(t, restore.Commit(ctx))
	if audit, err := store.Verify(ctx); err != nil || len(audit.Damage) != 0 {
		t.Errorf("after the restore, verify found %v: %v", audit.Damage, err)
	}
}

func TestPublishingAgainSucceedsOnlyIfTheVersionInstalls(t *testing.T) {
	store, files := newSite(t, false).open(), map[string]string{"main.tf": "", "vars.tf": ""}
	record, err := publishModule(t.Context(), store, "1.0.0", files)
	testbed.Must(t, err)
	testbed.Must(t, os.Remove(store.vault.place(record.ArchiveKey(record.Archives[0]))))

	// The same files come in another order.
	repacked, err := standin.Tarball(map[string]string{"./vars.tf": "", "main.tf": ""})
	testbed.Must(t, err)
	draft, err := store.ReceiveModule(network, "1.0.0", bytes.NewReader(repacked))
	testbed.Must(t, err)
	defer draft.Discard()
	if _, _, err := store.Publish(t.Context(), draft, "release"); !errors.Is(err, ErrDamaged) {
		t.Errorf("with no archive, it gave: %v", err)
	}
	_, err = publishModule(t.Context(), store, "1.0.0", files)
	testbed.Must(t, err)
	mustServe(t, store, network)
}
