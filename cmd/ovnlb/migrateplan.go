package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"ovnlb/actors/inspect"
	"ovnlb/messages"
)

// migrationPlan is what `ovnlb migrate plan --json` prints.
type migrationPlan struct {
	LoadBalancers []plannedMove `json:"load_balancers"`
	// These three count the amphorae of those that are ready.
	Machines        int      `json:"machines"`
	MemoryMiB       int      `json:"memory_mib"`
	UnsizedMachines int      `json:"machines_of_unknown_size"`
	Warnings        []string `json:"warnings"`
}

type plannedMove struct {
	ID        string            `json:"id"`
	Name      string            `json:"name"`
	ProjectID string            `json:"project_id"`
	Provider  messages.Provider `json:"provider"`
	Ready     bool              `json:"ready"`
	// Phase is set if it is being migrated already.
	Phase       messages.Phase `json:"phase,omitzero"`
	Blockers    []string       `json:"blockers"`
	Differences []string       `json:"differences"`
}

const (
	terraformWarning  = "Terraform and OpenTofu replace a load balancer whose plan pins the old loadbalancer_provider. Tenants must remove that line first."
	kubernetesWarning = "Kubernetes asks for the provider amphora unless lb-provider is set, so its new Services keep getting amphorae until tenants set it."
)

func newMigratePlan(s *settings) *cobra.Command {
	cmd := &cobra.Command{Use: "plan [ID...]", Short: "Say which load balancers are ready to move, and what would differ. This changes nothing"}
	return selecting(s, cmd, true, func(cmd *cobra.Command, c *selection) error {
		plan, err := planMigration(cmd.Context(), c)
		return show(cmd.OutOrStdout(), plan, err, c.asJSON, printPlan)
	})
}

func planMigration(ctx context.Context, c *selection) (plan migrationPlan, err error) {
	var listing inspect.Migrations
	if err := c.daemon.Get(ctx, "/v1/migrations", &listing); err != nil {
		return plan, err
	}
	// A finish takes the migrations from every provider, so none of them may be missing here.
	ids := slices.Concat(c.ids, c.covered(listing.Migrations))
	var request messages.SurveyRequest
	var surveyed []int
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		source, err := c.helper.Describe(ctx, id, nil)
		if err != nil {
			return plan, err
		}
		move := plannedMove{ID: id, Name: source.Name, ProjectID: source.ProjectID, Provider: source.Provider}
		switch at := slices.IndexFunc(listing.Migrations, func(m messages.Migration) bool { return m.LoadBalancerID == id }); {
		case at >= 0:
			move.Phase = listing.Migrations[at].Phase
		case source.Provisioning == messages.Deleted:
			move.Blockers = []string{"it does not exist"}
		case source.Provider == messages.ProviderOVNLB:
			move.Blockers = []string{"it has the provider ovnlb already"}
		default:
			source.Online, source.Traffic = nil, nil // They would only fill the request.
			request.Sources, surveyed = append(request.Sources, source), append(surveyed, len(plan.LoadBalancers))
		}
		plan.LoadBalancers = append(plan.LoadBalancers, move)
	}
	var surveys []messages.Survey
	if err := c.daemon.Post(ctx, "/v1/migrations/survey", request, &surveys); err != nil {
		return plan, err
	}
	for i, survey := range surveys {
		move := &plan.LoadBalancers[surveyed[i]]
		if move.Ready, move.Blockers, move.Differences = len(survey.Blockers) == 0, survey.Blockers, survey.Differences; move.Ready {
			if err := plan.count(ctx, c, move.ID); err != nil {
				return plan, err
			}
		}
	}
	if len(surveys) > 0 {
		plan.Warnings = append(plan.Warnings, terraformWarning)
	}
	if slices.ContainsFunc(surveys, func(s messages.Survey) bool { return s.Migration.FromAmphora() }) {
		plan.Warnings = append(plan.Warnings, kubernetesWarning)
	}
	return plan, nil
}

func (p *migrationPlan) count(ctx context.Context, c *selection, id string) error {
	sizes, err := c.helper.Memory(ctx, id)
	for _, size := range sizes {
		if p.Machines, p.MemoryMiB = p.Machines+1, p.MemoryMiB+size; size == 0 {
			p.UnsizedMachines++
		}
	}
	return err
}

func printPlan(out io.Writer, plan migrationPlan) {
	ready, begun := 0, 0
	for _, move := range plan.LoadBalancers {
		verdict := "not ready"
		if move.Phase != "" {
			verdict, begun = "is "+string(move.Phase)+", and not finished", begun+1
		} else if move.Ready {
			verdict, ready = "ready", ready+1
		}
		fmt.Fprintf(out, "%s (%s) %s\n", move.ID, printable(move.Name), verdict)
		for _, blocker := range move.Blockers {
			fmt.Fprintln(out, "    Blocked:", printable(blocker))
		}
		for _, difference := range move.Differences {
			fmt.Fprintln(out, "    Differs:", printable(difference))
		}
	}
	fmt.Fprintf(out, "\n%d of %d that have yet to move are ready. Moving those frees %s and %d MiB of memory", ready, len(plan.LoadBalancers)-begun,
		counted(plan.Machines, "virtual machine"), plan.MemoryMiB)
	if plan.UnsizedMachines > 0 {
		fmt.Fprintf(out, ", besides that of %d whose size Nova did not say", plan.UnsizedMachines)
	}
	fmt.Fprintln(out, ".")
	for _, warning := range plan.Warnings {
		fmt.Fprintln(out, "Warning:", warning)
	}
}
