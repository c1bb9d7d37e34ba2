package api

import (
	"slices"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/core/revisions"
	"github.com/belay-run/belay/internal/server/auth"
	"github.com/belay-run/belay/internal/server/secrets"
	"github.com/belay-run/belay/internal/server/state"
)

// appsAmong lists the apps among a secret's users that a token reaches. A secret that an admin gives
// to one task does not become its app's.
func appsAmong(users []secrets.User, token *model.Token) (apps []string) {
	for _, user := range users {
		if !user.Task && auth.Reaches(token, user.App) {
			apps = append(apps, user.App)
		}
	}
	slices.Sort(apps)
	return slices.Compact(apps)
}

// checkSecrets holds a deploy token, and a read token that is limited to apps, to the secrets that its apps
// already use. One that they have only in tls goes to no process, so it may stay there and be set, but not be
// read. A refusal is the same whether or not the secret exists.
func checkSecrets(s *state.Snapshot, token *model.Token, request any) error {
	if token.Access != model.Access_ACCESS_DEPLOY && len(token.Apps) == 0 {
		return nil
	}
	uses, serves, sets := secretsOf(s, request)
	if len(uses)+len(serves)+len(sets) == 0 {
		return nil
	}
	users := secrets.Users(s)
	for _, name := range slices.Concat(uses, serves, sets) {
		if len(appsAmong(users[name], token)) == 0 {
			return denied("this token reaches only the secrets that its apps already use, and %s is not one; "+
				"an admin token must set a secret and first give it to an app", model.Quote(name))
		}
	}
	for _, name := range uses {
		if len(appsAmong(withProcesses(users[name]), token)) == 0 {
			return denied("this token's apps use %s only in tls, so it can neither read it nor give it to a process; "+
				"that needs an admin token", name)
		}
	}
	for _, name := range sets {
		if slices.ContainsFunc(users[name], func(u secrets.User) bool { return !auth.Reaches(token, u.App) }) {
			return denied("%s is also used outside this token's apps; changing it needs a token that reaches "+
				"all its users", name)
		}
	}
	return checkPairs(s, token, sets)
}

// withProcesses leaves out the users that only serve HTTPS with a secret.
func withProcesses(users []secrets.User) []secrets.User {
	return slices.DeleteFunc(slices.Clone(users), func(u secrets.User) bool { return u.Spec == nil })
}

// secretsOf lists the secrets that a request would read or hand to a process, serve HTTPS with, and change.
// It leaves out those that are generated for the very app that gets them.
func secretsOf(s *state.Snapshot, request any) (uses, serves, sets []string) {
	switch r := request.(type) {
	case *apiv1.SetSecretRequest:
		sets = []string{r.Name}
	case *apiv1.GetSecretRequest:
		uses = []string{r.Name}
	case *apiv1.RunTaskRequest:
		uses = (&model.Spec{Env: r.Env}).Secrets()
	case *apiv1.RollbackRequest:
		if app := s.App(r.App); app != nil {
			revision, _ := revisions.RollbackTarget(s, app, r.Revision) // The command refuses one that is not there.
			uses = revision.GetSpec().Secrets()
		}
	case manifestsRequest:
		for _, m := range r.GetManifests() {
			uses = append(uses, slices.DeleteFunc(m.GetSpec().Secrets(), func(name string) bool {
				return slices.Contains(m.GeneratedSecrets, name) &&
					(s.Secret(name) == nil || s.Secret(name).GeneratedFor == m.Name)
			})...)
			serves = append(serves, m.GetTls().Secrets()...)
		}
		for _, given := range r.GetSecrets() {
			sets = append(sets, given.GetName())
		}
	}
	return uses, serves, sets
}
