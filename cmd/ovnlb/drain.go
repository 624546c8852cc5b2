package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ovnlb/actors/agents"
	"ovnlb/actors/inspect"
	"ovnlb/messages"
)

const (
	drainPoll = 500 * time.Millisecond
	// stuckPatience allows for a host that is just restarting its agent.
	stuckPatience = 5 * time.Second
	// shownWaits bounds the proxies that each report of progress names.
	shownWaits = 10
	graceHelp  = "how long a moved proxy's connections get to end by themselves"
)

func newDrain(s *settings) *cobra.Command {
	var wait bool
	var grace time.Duration
	cmd := &cobra.Command{
		Use:   "drain HOST",
		Short: "Move every proxy off a host, and place no more there",
		Long: "Move every proxy off a host, and place no more there until `ovnlb agents undrain`.\n" +
			"A proxy goes only when others serve its load balancer, and first finishes its connections.\n" +
			"Run it again with another --grace to wait longer, or to stop waiting.",
		Example: "  ovnlb agents drain --wait --grace 2h network1",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			daemon, err := s.connect()
			if err == nil {
				err = maintain(cmd.Context(), daemon, url.PathEscape(args[0])+"/drain", grace, &struct{}{})
			}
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
	cmd.Flags().BoolVar(&wait, "wait", false, "show progress, and return only when the host has no proxy left")
	cmd.Flags().DurationVar(&grace, "grace", messages.RetireGrace, graceHelp)
	return s.offerSocket(cmd)
}

func newUndrain(s *settings) *cobra.Command {
	return s.offerSocket(&cobra.Command{
		Use:   "undrain HOST",
		Short: "Let a drained host take proxies again",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			daemon, err := s.connect()
			if err == nil {
				err = maintain(cmd.Context(), daemon, url.PathEscape(args[0])+"/undrain", messages.RetireGrace, &struct{}{})
			}
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s takes proxies again.\n", args[0])
			}
			return err
		},
	})
}

func maintain(ctx context.Context, daemon *inspect.Client, action string, grace time.Duration, answer any) error {
	if grace < time.Second || grace > inspect.MaxGrace {
		return errors.New("--grace must be between 1s and 720h")
	}
	return daemon.Post(ctx, fmt.Sprintf("/v1/agents/%s?grace=%.0f", action, grace.Seconds()), struct{}{}, answer)
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

func awaitEmpty(ctx context.Context, daemon *inspect.Client, host string, out io.Writer) error {
	var shown []string
	for movingAt := time.Now(); ; {
		var state agents.State
		if err := daemon.Get(ctx, "/v1/agents", &state); err != nil {
			return err
		}
		var left []agents.Proxy
		if i := slices.IndexFunc(state.Agents, func(a agents.Agent) bool { return a.Host == host }); i >= 0 {
			left = state.Agents[i].Proxies
			if !state.Agents[i].Drained {
				return fmt.Errorf("%s has been undrained", host)
			}
		}
		progress := describeDrain(host, left, state.Problems)
		for _, line := range progress {
			if !slices.Contains(shown, line) {
				fmt.Fprintln(out, line)
			}
		}
		if shown = progress; len(left) == 0 {
			if state.Short > 0 {
				fmt.Fprintf(out, "Too few proxies now serve %s, which `ovnlb agents` names. Is another host drained?\n", counted(state.Short, "load balancer"))
			}
			return nil
		}
		if slices.ContainsFunc(left, func(p agents.Proxy) bool { return !p.Stuck }) {
			movingAt = time.Now()
		} else if time.Since(movingAt) > stuckPatience {
			return fmt.Errorf("no other host can take proxies of these load balancers, so those on %s stay until one can", host)
		}
		if err := pause(ctx, drainPoll); err != nil {
			return err
		}
	}
}

func describeDrain(host string, left []agents.Proxy, problems []string) []string {
	lines := []string{fmt.Sprintf("Proxies left on %s: %d", host, len(left))}
	for _, p := range left[:min(len(left), shownWaits)] {
		if p.Waiting != "" {
			lines = append(lines, fmt.Sprintf("  %s (%s) waits for %s", p.LoadBalancerID, printable(p.Name), printable(p.Waiting)))
		}
	}
	for _, problem := range problems {
		lines = append(lines, "  Problem: "+printable(problem))
	}
	return lines
}
