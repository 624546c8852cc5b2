package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ovnlb/actors/agents"
	"ovnlb/messages"
)

func newRebalance(s *settings) *cobra.Command {
	var grace time.Duration
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Move proxies until the hosts are evenly full, and load balancers are spread over zones",
		Long: "Move proxies, a few at a time, until the hosts are evenly full and each load balancer is spread over zones.\n" +
			"Each moves as in a drain. If you interrupt this, the moves that have begun still finish.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			daemon, err := s.connect()
			for moved, shown := 0, 0; err == nil; err = pause(cmd.Context(), 2*drainPoll) {
				var step agents.Rebalancing
				if err := maintain(cmd.Context(), daemon, "rebalance", grace, &step); err != nil {
					return err
				}
				for _, move := range step.Moves {
					fmt.Fprintf(cmd.OutOrStdout(), "Moving a proxy of %s from %s to %s\n", move.LoadBalancerID, move.From, move.To)
				}
				if moved += len(step.Moves); step.Moving == 0 {
					fmt.Fprintf(cmd.OutOrStdout(), "The hosts are as even as they can be. Proxies moved: %d\n", moved)
					return nil
				} else if step.Moving != shown {
					shown = step.Moving
					fmt.Fprintf(cmd.OutOrStdout(), "Proxies on their way: %d. `ovnlb agents` says what each waits for.\n", shown)
				}
			}
			return err
		},
	}
	cmd.Flags().DurationVar(&grace, "grace", messages.RetireGrace, graceHelp)
	return s.offerSocket(cmd)
}
