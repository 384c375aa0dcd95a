package serverapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/uses"
)

// ReportUses sends each report in a request of its own.
func (c Client) ReportUses(ctx context.Context, reports ...uses.Report) error {
	for _, report := range reports {
		body, err := json.Marshal(report)
		if err != nil {
			return err
		}
		response, err := c.send(ctx, http.MethodPost, c.Server.JoinPath(route.Uses), body)
		if err != nil {
			return err
		}
		if err := response.Body.Close(); err != nil {
			return err
		}
		if response.StatusCode != http.StatusNoContent {
			return fmt.Errorf("%s answered %d", c.Server.Host, response.StatusCode)
		}
	}
	return nil
}

// Uses asks who uses a package.
func (c Client) Uses(ctx context.Context, question uses.Question) (uses.Answer, error) {
	address := c.Server.JoinPath(route.Uses)
	address.RawQuery = question.Query().Encode()
	answer, err := call[uses.Answer](ctx, c, http.MethodGet, address, nil)
	if errors.Is(err, ErrNoRoute) {
		err = remedy.Add(fmt.Errorf("%s keeps no records of use", c.Server.Host), "upgrade tfcache on that server")
	}
	return answer, err
}
