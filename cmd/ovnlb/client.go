package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"
)

// client talks to the daemon on its socket.
type client struct {
	socket string
	http   http.Client
}

// offerSocket lets a command do without the configuration, which its user may be unable to read.
func (s *settings) offerSocket(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&s.socket, "socket", "", "`path` of the daemon's socket (default: from the configuration)")
	return cmd
}

func (s *settings) connect() (*client, error) {
	c := &client{socket: s.socket}
	if c.socket == "" {
		cfg, err := s.load()
		if err != nil {
			return nil, err
		}
		c.socket = cfg.Socket
	}
	c.http.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", c.socket)
	}}
	return c, nil
}

// call returns the body of a successful reply. With a body to send, it is a POST.
func (c *client) call(ctx context.Context, path string, body any) (io.ReadCloser, error) {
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

func (c *client) get(ctx context.Context, path string, into any) error {
	body, err := c.call(ctx, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.UnmarshalRead(body, into)
}
