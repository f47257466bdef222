package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/ebb/ebb/client/api"
)

// PreviewSettings checks what SetSettings would do, and says which records would then be deleted. It changes nothing.
func (c *Client) PreviewSettings(ctx context.Context, changes map[string]string) (api.Preview, error) {
	return c.preview(ctx, url.Values{}, changes)
}

// PreviewTopicSettings is PreviewSettings for the settings of topics.
func (c *Client) PreviewTopicSettings(ctx context.Context, topics []string, changes map[string]string) (api.Preview, error) {
	if len(topics) == 0 {
		return api.Preview{}, failf(ErrInvalid, "name the topics to change")
	}
	return c.preview(ctx, url.Values{"topic": topics}, changes)
}

func (c *Client) preview(ctx context.Context, query url.Values, changes map[string]string) (api.Preview, error) {
	for key, value := range changes {
		query.Add("set", key+"="+value)
	}
	return callNewer[api.Preview](ctx, c, request{method: http.MethodGet, path: "/v1/preview?" + query.Encode()})
}
