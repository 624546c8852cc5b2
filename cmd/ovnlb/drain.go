package main

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ovnlb/actors/agents"
	"ovnlb/actors/inspect"
)

const drainPoll = 500 * time.Millisecond

func newDrain(s *settings) *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:   "drain HOST",
		Short: "Move every proxy off a host, and place no more there",
		Long: "Move every proxy off a host, and place no more there until `ovnlb agents undrain`.\n" +
			"A proxy goes only when others serve its load balancer, and first finishes its connections.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			daemon, err := tellAbout(cmd.Context(), s, args[0], "drain")
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s takes no more proxies, and those that it has move as soon as other hosts can take them.\n", args[0])
			if !wait {
				return nil
			}
			return awaitEmpty(cmd.Context(), daemon, args[0], cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "return only when the host has no proxy left")
	return s.offerSocket(cmd)
}

func newUndrain(s *settings) *cobra.Command {
	return s.offerSocket(&cobra.Command{
		Use:   "undrain HOST",
		Short: "Let a drained host take proxies again",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := tellAbout(cmd.Context(), s, args[0], "undrain")
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s takes proxies again.\n", args[0])
			}
			return err
		},
	})
}

func tellAbout(ctx context.Context, s *settings, host, action string) (*inspect.Client, error) {
	daemon, err := s.connect()
	if err != nil {
		return nil, err
	}
	body, err := daemon.Call(ctx, "/v1/agents/"+url.PathEscape(host)+"/"+action, struct{}{})
	if err != nil {
		return nil, err
	}
	return daemon, body.Close()
}

func awaitEmpty(ctx context.Context, daemon *inspect.Client, host string, out io.Writer) error {
	for shown := -1; ; {
		var state agents.State
		if err := daemon.Get(ctx, "/v1/agents", &state); err != nil {
			return err
		}
		left := 0
		if i := slices.IndexFunc(state.Agents, func(a agents.Agent) bool { return a.Host == host }); i >= 0 {
			left = len(state.Agents[i].Proxies)
		}
		if left != shown {
			fmt.Fprintf(out, "Proxies left on %s: %d\n", host, left)
		}
		if shown = left; left == 0 {
			return nil
		}
		if !slices.ContainsFunc(state.Agents, func(a agents.Agent) bool { return a.Host != host && a.TakesProxies() }) {
			return fmt.Errorf("no other host can take proxies, so those on %s stay until one can", host)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(drainPoll):
		}
	}
}
