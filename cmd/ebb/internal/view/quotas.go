package view

import (
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/units"
)

// Quotas is the table of quotas.
func Quotas(quotas []api.Quota) Text {
	rate := func(n int64) string { return choose(n == 0, "", units.Rate(n)) }
	return table("USER\tCLIENT ID\tPRODUCE\tCONSUME", quotas, func(q api.Quota) []string {
		return []string{q.User, q.ClientID, rate(q.Produce), rate(q.Consume)}
	})
}
