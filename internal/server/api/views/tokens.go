package views

import (
	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

// RoleAccess has the roles that a person may give a token. A machine makes its own.
var RoleAccess = map[apiv1.TokenRole]model.Access{
	apiv1.TokenRole_TOKEN_ROLE_ADMIN:  model.Access_ACCESS_ADMIN,
	apiv1.TokenRole_TOKEN_ROLE_DEPLOY: model.Access_ACCESS_DEPLOY,
	apiv1.TokenRole_TOKEN_ROLE_READ:   model.Access_ACCESS_READ,
	apiv1.TokenRole_TOKEN_ROLE_CELL:   model.Access_ACCESS_JOIN,
}

// Token shows a token, without its digest.
func Token(t *model.Token) *apiv1.Token {
	view := &apiv1.Token{Id: t.Id, Name: t.Name, Apps: t.Apps, CreatedAt: t.CreatedAt, ExpiresAt: t.ExpiresAt}
	for role, access := range RoleAccess {
		if access == t.Access {
			view.Role = role
		}
	}
	return view
}
