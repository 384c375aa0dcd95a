package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/remedy"
)

// The services that tfcache speaks.
const (
	ProvidersService = "providers.v1"
	ModulesService   = "modules.v1"
)

// Services is a host's discovery document.
type Services struct {
	Host svchost.Hostname `json:"host"`
	// URLs has each service that is a URL, made absolute. Others, such as
	// "login.v1", play no part in installing.
	URLs map[string]string `json:"urls,omitempty"`
	// Via, if set, is where the caller takes a tfcache server's answers to come
	// from. An answer from anywhere else is a [RedirectError].
	Via string `json:"-"`

	// configured is set when the user, not the host, chose the URLs.
	configured bool
}

// configuredServices are those that the user, not the host, declares.
// Relative URLs are on the host itself.
func configuredServices(host svchost.Hostname, urls map[string]string) Services {
	services := Services{Host: host, URLs: make(map[string]string, len(urls)), configured: true}
	for id, text := range urls {
		services.URLs[id] = absolute(discoveryURL(host), text)
	}
	return services
}

func discoveryURL(host svchost.Hostname) *url.URL {
	return &url.URL{Scheme: "https", Host: host.String(), Path: "/.well-known/terraform.json"}
}

// parseServices reads the discovery document that was found at from.
func parseServices(host svchost.Hostname, from *url.URL, raw []byte) (Services, error) {
	var document map[string]json.RawMessage
	if err := json.Unmarshal(raw, &document); err != nil {
		return Services{}, fmt.Errorf("its discovery document is not a JSON object: %w", err)
	}
	services := Services{Host: host, URLs: map[string]string{}}
	for id, value := range document {
		var text *string
		if json.Unmarshal(value, &text) == nil && text != nil {
			services.URLs[id] = absolute(from, *text)
		}
	}
	return services, nil
}

// absolute keeps text that is no URL: it fails only for whoever uses that service.
func absolute(base *url.URL, text string) string {
	parsed, err := url.Parse(text)
	if err != nil || parsed.IsAbs() {
		return text
	}
	return base.ResolveReference(parsed).String()
}

// URL returns the address of one service. The error matches [ErrNotFound] if
// the host does not offer it.
func (s Services) URL(id string) (*url.URL, error) {
	text, ok := s.URLs[id]
	if !ok {
		return nil, remedy.Add(fmt.Errorf("service %s %w on %s", id, ErrNotFound, s.Host.ForDisplay()), "check the host in the source address")
	}
	parsed, err := parseWebURL(nil, text)
	if err == nil && parsed.User != nil {
		err = errors.New("may not hold a user name or password")
	}
	if err != nil {
		return nil, fmt.Errorf("the URL of service %s on %s %w", id, s.Host.ForDisplay(), err)
	}
	return parsed, nil
}

// parseWebURL resolves text against base, if there is one. Its errors do not
// quote text, which may be a signed URL.
func parseWebURL(base *url.URL, text string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || text == "" {
		return nil, errors.New("is not valid")
	}
	if base != nil {
		parsed = base.ResolveReference(parsed)
	}
	if parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Host == "" {
		return nil, errors.New("must be http or https")
	}
	parsed.Fragment = ""
	return parsed, nil
}
