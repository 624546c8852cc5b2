package main

import (
	"fmt"
	"io"
	"net/url"

	"github.com/spf13/cobra"

	"ovnlb/ovn/lb"
)

type explanations struct {
	Members []lb.Explanation `json:"members"`
}

func newExplain(s *settings) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "explain ID",
		Short:             "Say why no traffic reaches a member",
		Long:              "Say why no traffic reaches a member. ID is a member, a pool or a load balancer.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.completeID,
		RunE: func(cmd *cobra.Command, ids []string) error {
			daemon, err := s.connect()
			if err != nil {
				return err
			}
			var answer explanations
			err = daemon.Get(cmd.Context(), "/v1/explain/"+url.PathEscape(ids[0]), &answer)
			return show(cmd.OutOrStdout(), answer, err, asJSON, printExplanations)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return s.offerSocket(cmd)
}

func printExplanations(out io.Writer, answer explanations) {
	if len(answer.Members) == 0 {
		fmt.Fprintln(out, "There are no members.")
	}
	for _, member := range answer.Members {
		verdict := "gets no traffic:"
		if len(member.Obstacles) == 0 {
			verdict = "gets its share from OVN. If nothing arrives, check its security groups."
		}
		fmt.Fprintf(out, "member %s (%s) %s\n", member.Endpoint, member.MemberID, verdict)
		for _, obstacle := range member.Obstacles {
			fmt.Fprintln(out, "  -", printable(obstacle))
		}
		for _, note := range member.Notes {
			fmt.Fprintln(out, "  note:", printable(note))
		}
	}
}
