package inspect

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
)

// Client talks to the daemon on its socket.
type Client struct{ http http.Client }

func NewClient(socket string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	return &Client{http.Client{Transport: &http.Transport{DialContext: dial}}}
}

// Call returns the body of a successful reply. With a body to send, it is a POST.
func (c *Client) Call(ctx context.Context, path string, body any) (io.ReadCloser, error) {
	method, payload := http.MethodGet, new(bytes.Buffer)
	if body != nil {
		method = http.MethodPost
		if err := json.MarshalWrite(payload, body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://ovnlb"+path, payload)
	if err != nil {
		return nil, err
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the daemon: %w (`ovnlb doctor` looks into why)", errors.Unwrap(err))
	}
	if reply.StatusCode == http.StatusOK {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	var failure struct {
		Error struct {
			Message string `json:"message"`
		} `json:"error"`
	}
	if json.UnmarshalRead(reply.Body, &failure) != nil || failure.Error.Message == "" {
		return nil, fmt.Errorf("the daemon answered %s", reply.Status)
	}
	return nil, errors.New(failure.Error.Message)
}

// Get decodes what the daemon shows at a path.
func (c *Client) Get(ctx context.Context, path string, into any) error {
	body, err := c.Call(ctx, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.UnmarshalRead(body, into)
}

// Post decodes the daemon's answer to a request.
func (c *Client) Post(ctx context.Context, path string, request, into any) error {
	body, err := c.Call(ctx, path, request)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.UnmarshalRead(body, into)
}

// About decodes what a route shows for an id, a name or an address, with Octavia's provisioning status.
func (c *Client) About(ctx context.Context, route, text string, into any) error {
	// The dots are escaped because the names "." and ".." would otherwise change the path.
	return c.Get(ctx, route+strings.ReplaceAll(url.PathEscape(text), ".", "%2E")+"?provisioning=true", into)
}

// Balancers reads every page of the load balancers.
func (c *Client) Balancers(ctx context.Context, provisioning bool) (all Page, err error) {
	query := url.Values{"kind": {kindBalancer}, "brief": {"true"}, "limit": {"1000"}, "provisioning": {strconv.FormatBool(provisioning)}}
	for {
		var page Page
		if err := c.Get(ctx, "/v1/actors?"+query.Encode(), &page); err != nil {
			return all, err
		}
		page.Actors = append(all.Actors, page.Actors...)
		if all = page; page.Next == "" {
			return all, nil
		}
		query.Set("after", page.Next)
	}
}
