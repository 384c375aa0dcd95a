package mirror

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/uses"
	"github.com/tfcache/tfcache/mirror/internal/ledger"
)

const (
	// syncUsesEvery is how soon one replica's records reach the others.
	syncUsesEvery = 10 * time.Second
	// maxListedUses bounds one answer.
	maxListedUses = 10_000
)

// newLedger keeps the records where replicas share them, if there is such a place.
func (s *server) newLedger() *ledger.Ledger {
	if bucket := s.cache.Store.Bucket; bucket != nil {
		return ledger.New(bucket, layout.ServerUses, s.now)
	}
	return ledger.New(s.cache.Store.Disk, layout.LocalUses, s.now)
}

// userOf names a caller by its token, or on a server with no tokens by its address.
func userOf(w *protocol.Response, r *http.Request) string {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	return cmp.Or(w.Caller, address)
}

// takeReport records what a runner says that its units use.
func (s *server) takeReport(w *protocol.Response, r *http.Request) error {
	raw, err := readBody(w, r, uses.MaxReportSize)
	if err != nil {
		return err
	}
	var report uses.Report
	if err = json.Unmarshal(raw, &report); err == nil {
		err = report.Admit()
	}
	if err != nil {
		return protocol.Malformed(fmt.Errorf("the request is not a report of uses in JSON: %w", err))
	}
	s.ledger.Add(userOf(w, r), report)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// countDownloads is the middleware that records plain clients by the archives that they
// fetch. tfcache's own downloads are left out, since it reports its units.
func (s *server) countDownloads(next http.Handler) http.Handler {
	return http.HandlerFunc(func(writer http.ResponseWriter, r *http.Request) {
		w := writer.(*protocol.Response)
		next.ServeHTTP(w, r)
		if w.Download != (uses.Package{}) && w.Status < http.StatusBadRequest && r.Method == http.MethodGet && !strings.HasPrefix(r.UserAgent(), "tfcache") {
			s.ledger.Add(userOf(w, r), uses.Report{Downloads: []uses.Package{w.Download}})
		}
	})
}

// listUses answers "tfcache uses". Which repositories run which versions is for the
// operator to know, so other callers see only their own records.
func (s *server) listUses(w *protocol.Response, r *http.Request) error {
	filter, err := uses.QuestionIn(r.URL.Query()).Parse()
	if err != nil {
		return protocol.Malformed(err)
	}
	var warnings []string
	if err := s.syncUses(r.Context()); err != nil {
		warnings = append(warnings, "what other replicas and earlier runs of this server have seen may be missing: "+err.Error())
	}
	all, full := s.ledger.Uses()
	if full {
		warnings = append(warnings, "the records are near their limit, so the busiest callers' oldest may have been dropped")
	}
	caller := rights.Of(r)
	if !caller.Admin() && !s.policy.Load().gate.Open() {
		warnings = append(warnings, "these are only your token's own uses; one with the scope admin sees everybody's")
		all = slices.DeleteFunc(all, func(use uses.Use) bool { return use.Caller != w.Caller })
	}
	listed := slices.DeleteFunc(filter.Apply(all), func(use uses.Use) bool {
		namespace, has := use.Namespace()
		return has && !caller.MayRead(namespace)
	})
	if len(listed) > maxListedUses {
		warnings = append(warnings, fmt.Sprintf("only %d of %d uses are listed; ask for one address or a range of versions", maxListedUses, len(listed)))
		listed = listed[:maxListedUses]
	}
	protocol.SendJSON(w, http.StatusOK, uses.Answer{Uses: listed, Warning: strings.Join(warnings, "; ")})
	return nil
}

func (s *server) syncUses(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	return s.ledger.Sync(ctx)
}

// keepSharingUses saves the records, and passes them to the server above a tier, until ctx
// ends. It then does so once more.
func (s *server) keepSharingUses(ctx context.Context) {
	ticker := time.NewTicker(syncUsesEvery)
	defer ticker.Stop()
	forwarded := s.started.Add(-time.Microsecond)
	for ended := false; !ended; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			ended = true
		}
		last := context.WithoutCancel(ctx)
		if err := s.syncUses(last); err != nil {
			s.cache.Store.Log.WarnOnce("uses", "the records of use are only in memory for now", zap.Error(err))
		}
		forwarded = s.forwardUses(last, forwarded)
	}
}

// forwardUses reports what was seen after a time, and returns the time up to which the upstream now has it.
func (s *server) forwardUses(ctx context.Context, after time.Time) time.Time {
	if s.upstream == nil {
		return after
	}
	report, latest := s.ledger.Since(after)
	if len(report.Units)+len(report.Downloads) == 0 {
		return latest
	}
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	upstream, isTfcache := s.upstream.API(ctx)
	if !isTfcache {
		return after
	}
	keptBack := s.policy.Load().restrictsAlone
	report.Downloads = slices.DeleteFunc(report.Downloads, keptBack)
	for i, unit := range report.Units {
		report.Units[i].Packages = slices.DeleteFunc(unit.Packages, keptBack)
	}
	if err := upstream.ReportUses(ctx, report.Split()...); err != nil {
		s.log.Debug("the upstream was not told which packages are in use", zap.Error(err))
		return after
	}
	return latest
}
