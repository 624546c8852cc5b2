// Package neutron reads and changes the few Neutron resources that a load balancer needs.
// Every change is idempotent, so a call whose reply was lost can be made again.
package neutron

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/gophercloud/gophercloud/v2"
	"golang.org/x/sync/singleflight"

	"ovnlb/messages"
)

// Session gives an authenticated client of the network service.
type Session interface {
	Client(context.Context) (*gophercloud.ServiceClient, error)
}

type Client struct {
	session    Session
	probePorts singleflight.Group

	mu       sync.Mutex
	subnets  map[string]subnet
	segments map[string]segments
}

func New(session Session) *Client {
	return &Client{session: session, subnets: map[string]subnet{}, segments: map[string]segments{}}
}

// call makes one request, and sorts its failure into the errors of package messages.
func (c *Client) call(ctx context.Context, what string, request func(*gophercloud.ServiceClient) error) error {
	client, err := c.session.Client(ctx)
	if err != nil {
		// Not wrapped: a 404 from Keystone says nothing about the resource.
		return fmt.Errorf("cannot reach Neutron: %s", err.Error())
	}
	if err = request(client); err == nil {
		return nil
	}
	reply, answered := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !answered {
		return fmt.Errorf("%s: %w", what, err)
	}
	var body struct {
		Error struct {
			Type    string `json:"type"`
			Message string `json:"message"`
		} `json:"NeutronError"`
	}
	// An answer in another form comes from a proxy in front of Neutron, and proves nothing.
	if json.Unmarshal(reply.Body, &body) != nil || body.Error.Type == "" {
		return fmt.Errorf("%s: HTTP status %d", what, reply.Actual)
	}
	failure := &answer{text: what + ": " + body.Error.Message}
	switch reply.Actual {
	case http.StatusNotFound:
		failure.kinds = []error{messages.ErrNotFound, messages.ErrRefused}
	case http.StatusConflict:
		failure.kinds = []error{messages.ErrConflict, messages.ErrRefused}
	case http.StatusBadRequest, http.StatusForbidden:
		failure.kinds = []error{messages.ErrRefused}
	}
	if strings.HasPrefix(body.Error.Type, "Host") { // The segments plugin names its refusals so.
		failure.kinds = append(failure.kinds, messages.ErrHostUnfit)
	}
	if reply.Actual == http.StatusBadRequest || reply.Actual == http.StatusConflict {
		failure.forTenant = "Neutron refused the request: " + body.Error.Message
	}
	return failure
}

// answer is Neutron's own account of a failure.
type answer struct {
	text, forTenant string
	kinds           []error
}

func (a *answer) Error() string   { return a.text }
func (a *answer) Unwrap() []error { return a.kinds }

// ForTenant returns what Neutron would have told a tenant who made the same mistake, or "" if the
// fault may lie with our rights or with Neutron.
func (a *answer) ForTenant() string { return a.forTenant }

func unlessGone(err error) error {
	if errors.Is(err, messages.ErrNotFound) {
		return nil
	}
	return err
}
