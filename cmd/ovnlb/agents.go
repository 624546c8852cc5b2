package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"ovnlb/actors/agents"
	"ovnlb/messages"
)

func newAgents(s *settings) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "agents",
		Short: "List the host agents, with the subnets that each probes and its proxies",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			daemon, err := s.connect()
			if err != nil {
				return err
			}
			var state agents.State
			err = daemon.Get(cmd.Context(), "/v1/agents", &state)
			return show(cmd.OutOrStdout(), state, err, asJSON, printAgents)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(newDrain(s), newUndrain(s), newRebalance(s), newRevoke(s))
	return s.offerSocket(cmd)
}

func printAgents(out io.Writer, state agents.State) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tPRESENCE\tVERSION\tSUBNET\tPROBES-FROM\tMEMBERS")
	for _, agent := range state.Agents {
		who := fmt.Sprintf("%s\t%s\t%s", agent.Host, agent.Presence, cmp.Or(printable(agent.Version), "-"))
		for _, port := range agent.Ports {
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\n", who, port.SubnetID, port.Address, port.Members)
		}
		if len(agent.Ports) == 0 {
			fmt.Fprintf(table, "%s\t-\t-\t0\n", who)
		}
	}
	table.Flush()
	printRoom(out, state)
	printProxies(out, state)
	if state.Listen == "" {
		fmt.Fprintln(out, "No host agent can connect, because [ovnlb] agent_listen is not set.")
	}
	if state.Unprobed > 0 {
		fmt.Fprintf(out, "No agent reports on %d of %d members. They keep their last status.\n",
			state.Unprobed, state.Members)
	}
	for _, problem := range state.Problems {
		fmt.Fprintln(out, "Problem:", printable(problem))
	}
	for _, agent := range state.Agents {
		if agent.Problem != "" {
			fmt.Fprintf(out, "Problem on %s: %s\n", agent.Host, printable(agent.Problem))
		}
		if agent.Logs.Problem != "" {
			fmt.Fprintf(out, "Problem on %s: %s\n", agent.Host, printable(agent.Logs.Problem))
		}
		if agent.Logs.Lost > 0 {
			fmt.Fprintf(out, "%s has lost %s of request logs since its agent started.\n", agent.Host, counted(agent.Logs.Lost, "line"))
		}
	}
	if state.LastRefusal != "" {
		fmt.Fprintln(out, "Last refusal:", printable(state.LastRefusal))
	}
}

func printRoom(out io.Writer, state agents.State) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	heading := "\nHOST\tZONES\tLABEL\tPROXIES\tRESERVED-MIB\tRESERVED-CPUS\n"
	for _, agent := range state.Agents {
		if agent.HAProxy != "" {
			fmt.Fprintf(table, "%s%s\t%s\t%s\t%d\t%d of %d\t%.4g of %.4g\n", heading, agent.Host,
				cmp.Or(printable(strings.Join(agent.Zones, ",")), "-"), cmp.Or(printable(agent.Offer.Label), "-"), len(agent.Proxies),
				agent.Reserved.MemoryMiB, agent.Offer.MemoryMiB, agent.Reserved.CPUs, agent.Offer.CPUs)
			heading = ""
		}
	}
	table.Flush()
}

func printProxies(out io.Writer, state agents.State) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if state.Proxied > 0 {
		fmt.Fprintln(table, "\nHOST\tPROXY-OF\tCONDITION\tADDRESSES\tNAME\tPROJECT\tPROBLEM")
	}
	for _, agent := range state.Agents {
		for _, proxy := range agent.Proxies {
			if proxy.Waiting != "" {
				proxy.Problem = "it is leaving, and waits for " + proxy.Waiting
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", agent.Host, proxy.LoadBalancerID, proxy.Condition,
				strings.Trim(fmt.Sprint(proxy.Addresses), "[]"), cmp.Or(printable(proxy.Name), "-"),
				cmp.Or(printable(proxy.ProjectID), "-"), cmp.Or(printable(proxy.Problem), "-"))
		}
	}
	table.Flush()
	for _, agent := range state.Agents {
		switch {
		case agent.Revoked:
			fmt.Fprintf(out, "%s is revoked. It needs a new certificate, and `ovnlb agents undrain`.\n", agent.Host)
		case agent.Drained:
			fmt.Fprintf(out, "%s is drained, and takes no proxy.\n", agent.Host)
		case agent.Presence == messages.AgentLive && agent.HAProxy == "":
			fmt.Fprintf(out, "%s has no HAProxy, and takes no proxy.\n", agent.Host)
		}
	}
	if state.Short > 0 {
		fmt.Fprintf(out, "Of %d load balancers that need proxies, %d have too few that serve, and %d have none.\n",
			state.Proxied, state.Short, state.Unserved)
	}
	for _, short := range state.Lacking {
		fmt.Fprintf(out, "Short of proxies: %s  (%s)\n", printable(title(short.Name)), short.ID)
	}
}
