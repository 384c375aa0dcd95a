package hosting

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"time"

	"github.com/go-chi/chi/v5"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/registry"
)

const (
	// stallTimeout is how long an upload may send nothing. One that moves may take any time.
	stallTimeout = time.Minute
	maxReason    = 500
)

// target returns the version that a request is to change, if the caller may.
func target(r *http.Request, kind published.Kind) (published.Name, published.Version, error) {
	// A browser that holds the token for the page must not lend it to other sites.
	if err := http.NewCrossOriginProtection().Check(r); err != nil {
		return published.Name{}, "", protocol.WithStatus(http.StatusForbidden, err)
	}
	name, nameErr := published.ParseName(kind, protocol.PublishedAddress(r, kind))
	version, versionErr := published.ParseVersion(chi.URLParam(r, "version"))
	if err := cmp.Or(nameErr, versionErr); err != nil {
		return name, version, protocol.Malformed(err)
	}
	return name, version, rights.Of(r).CheckPublish(name.Namespace())
}

func (a *API) upload(w *protocol.Response, r *http.Request, kind published.Kind) error {
	name, version, err := target(r, kind)
	if err != nil {
		return err
	}
	body := &uploadBody{from: r.Body, control: http.NewResponseController(w), limit: published.MaxModuleUpload}
	if kind == published.Provider {
		body.limit = published.MaxProviderUpload
	}
	if r.ContentLength > body.limit {
		return withUploadStatus(body.tooLarge())
	}
	var draft published.Draft
	if kind == published.Provider {
		upload := a.Store.NewProviderUpload(name, version)
		defer upload.Discard()
		draft, err = receiveProvider(upload, r.Header.Get("Content-Type"), body)
	} else {
		draft, err = a.Store.ReceiveModule(name, version, body)
		defer draft.Discard()
	}
	if err != nil {
		return withUploadStatus(cmp.Or(body.failure, err))
	}
	// A deadline that passed while the bucket takes the files would end the request.
	_ = body.control.SetReadDeadline(time.Time{})

	record, created, err := a.Store.Publish(r.Context(), draft, w.Caller)
	if err != nil {
		return withUploadStatus(err)
	}
	withdrawal, err := a.Store.Withdrawal(r.Context(), name, version)
	if err != nil {
		return err
	}
	detail, status := detailOf(record, withdrawal), http.StatusOK
	if created {
		status = http.StatusCreated
		a.Log.Info("published", zap.String(string(kind), name.Address), zap.String("version", string(version)), zap.String("caller", w.Caller))
	}
	if !a.Store.InBucket() {
		detail.Notice = "This server has no bucket, so its --cache-dir is no longer only a cache: the folder \"published\" in it is the only copy. Keep it, and back it up."
		a.sayOnlyCopy()
	}
	protocol.SendJSON(w, status, detail)
	return nil
}

func receiveProvider(upload *published.ProviderUpload, contentType string, body io.Reader) (published.Draft, error) {
	mediaType, parameters, _ := mime.ParseMediaType(contentType)
	if mediaType != "multipart/form-data" {
		return published.Draft{}, protocol.WithStatus(http.StatusUnsupportedMediaType, errors.New("a provider's files are sent as multipart/form-data, as curl -F does"))
	}
	for parts := multipart.NewReader(body, parameters["boundary"]); ; {
		part, err := parts.NextRawPart()
		switch {
		case err == io.EOF: //nolint:errorlint // a form that is cut short gives a wrapped one
			return upload.Finish()
		case err != nil:
			return published.Draft{}, protocol.Malformed(fmt.Errorf("the form cannot be read: %w", err))
		case part.FormName() == "key":
			err = upload.AddKey(part)
		default:
			err = upload.AddFile(cmp.Or(part.FileName(), part.FormName()), part)
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return published.Draft{}, protocol.Malformed(errors.New("the form ends early"))
		} else if err != nil {
			return published.Draft{}, err
		}
	}
}

func withUploadStatus(err error) error {
	_, invalid := errors.AsType[published.InvalidError](err)
	switch {
	case errors.Is(err, registry.ErrTooLarge):
		return protocol.WithStatus(http.StatusRequestEntityTooLarge, err)
	case errors.Is(err, published.ErrConflict):
		return protocol.WithStatus(http.StatusConflict, err)
	case invalid:
		return protocol.WithStatus(http.StatusUnprocessableEntity, err)
	}
	return err
}

// uploadBody is a request's body, with a limit on its size and on its pauses.
type uploadBody struct {
	from        io.Reader
	control     *http.ResponseController
	limit, read int64
	renewed     time.Time
	// failure is why the body did not arrive, which its readers may have taken for a fault in its files.
	failure error
}

func (b *uploadBody) tooLarge() error {
	return fmt.Errorf("the upload is %w: the limit is %s", registry.ErrTooLarge, quantity.Size(b.limit))
}

func (b *uploadBody) Read(p []byte) (int, error) {
	if now := time.Now(); now.Sub(b.renewed) > time.Second {
		b.renewed = now
		_ = b.control.SetReadDeadline(now.Add(stallTimeout))
	}
	n, err := b.from.Read(p)
	b.read += int64(n)
	if b.read > b.limit {
		b.failure = b.tooLarge()
	} else if err != nil && !errors.Is(err, io.EOF) {
		b.failure = protocol.Malformed(remedy.Add(fmt.Errorf("the upload broke off: %w", err), "send it again"))
	}
	return n, cmp.Or(b.failure, err)
}

// withdraw takes a version off the lists for a PUT, and puts it back for a DELETE.
func (a *API) withdraw(w *protocol.Response, r *http.Request, kind published.Kind) error {
	name, version, err := target(r, kind)
	if err != nil {
		return err
	}
	var withdrawal *published.Withdrawal
	event := "listed again"
	if r.Method == http.MethodPut {
		var request struct {
			Reason string `json:"reason"`
		}
		err := json.NewDecoder(io.LimitReader(r.Body, 16*maxReason)).Decode(&request)
		if err != nil && !errors.Is(err, io.EOF) || len(request.Reason) > maxReason {
			return protocol.Malformed(fmt.Errorf(`the body must be empty, or like {"reason": "text of at most %d bytes"}`, maxReason))
		}
		withdrawal, event = &published.Withdrawal{Reason: request.Reason, At: a.Now().UTC(), By: w.Caller}, "withdrawn"
	}
	record, err := a.Store.SetWithdrawal(r.Context(), name, version, withdrawal)
	if err != nil {
		return err
	}
	a.Log.Info(event, zap.String(string(kind), name.Address), zap.String("version", string(version)), zap.String("caller", w.Caller))
	protocol.SendJSON(w, http.StatusOK, detailOf(record, withdrawal))
	return nil
}
