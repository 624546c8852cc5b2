package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ovnlb/actors/inspect"
	"ovnlb/ovn/lb/explain"
)

type explanations = inspect.Explained

func newExplain(s *settings) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "explain NAME|ADDRESS|ID",
		Short:             "Say whether traffic reaches each member, and if not, why",
		Long:              "Say whether traffic reaches each member, and if not, why.\n\n" + ticketHelp,
		Example:           "  ovnlb explain shop\n  ovnlb explain 10.0.1.12:8080",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.completeID,
		RunE: func(cmd *cobra.Command, ids []string) error {
			daemon, err := s.connect()
			if err != nil {
				return err
			}
			var answer explanations
			err = daemon.About(cmd.Context(), "/v1/explain/", ids[0], &answer)
			return show(cmd.OutOrStdout(), answer, err, asJSON, func(out io.Writer, answer explanations) {
				fmt.Fprintln(out, printable(title(answer.Name)+"  ("+answer.LoadBalancerID+")"))
				printIdentity(out, answer.Identity)
				printExplanations(out, answer)
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return s.offerSocket(cmd)
}

func printExplanations(out io.Writer, answer explanations) {
	if len(answer.Members) == 0 {
		fmt.Fprintln(out, "There are no members.")
	}
	told := map[string]bool{}
	for _, member := range answer.Members {
		fmt.Fprintf(out, "member %s (%s) %s\n", member.Endpoint, member.MemberID, verdict(member))
		for _, obstacle := range member.Obstacles {
			fmt.Fprintln(out, "  -", printable(obstacle))
		}
		for _, remedy := range member.Remedies {
			fmt.Fprintln(out, "  fix:", printable(remedy))
		}
		for _, line := range describeRecent(member.Recent) {
			fmt.Fprintln(out, " ", printable(line))
		}
		for _, rejection := range member.Rejections {
			if !told[rejection] {
				fmt.Fprintln(out, "  note:", printable(rejection))
			}
			told[rejection] = true
		}
		for _, note := range member.Notes {
			fmt.Fprintln(out, "  note:", printable(note))
		}
		if len(member.Obstacles) == 0 && len(member.Checked) > 0 {
			fmt.Fprintln(out, "  checked:", printable(strings.Join(member.Checked, ", ")))
		}
	}
}

func verdict(member explain.Explanation) string {
	switch {
	case member.Lingers:
		return "should get no traffic, but may still get its share:"
	case member.Partial:
		return "gets no traffic from some clients:"
	case len(member.Obstacles) > 0:
		return "gets no traffic:"
	case member.Proxied:
		return "gets its share from the proxies."
	}
	return "gets its share from OVN."
}
