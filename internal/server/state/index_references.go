package state

import (
	"iter"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/server/state/sorted"
)

type referenceIndex struct {
	// byRevision has only the revisions that refer to something.
	byRevision    btree.Map[string, []model.Reference]
	referrers     btree.Map[string, model.Referrer]
	proxiesByCell btree.Map[string, *model.Router]
}

func (x *referenceIndex) fork() referenceIndex {
	return referenceIndex{*x.byRevision.Copy(), *x.referrers.Copy(), *x.proxiesByCell.Copy()}
}

func (x *referenceIndex) update(name string, record proto.Message, sign int) {
	refer := func(key string, spec *model.Spec, referrer model.Referrer) []model.Reference {
		references := spec.References()
		for _, r := range references {
			sorted.Update(&x.referrers, referenceKey(r)+key, referrer, sign)
		}
		return references
	}
	switch r := record.(type) {
	case *model.Revision:
		references := refer("revision/"+name, r.Spec, model.Referrer{App: r.App, Revision: r.Number})
		if len(references) > 0 {
			sorted.Update(&x.byRevision, name, references, sign)
		}
	case *model.Task:
		if r.State == model.TaskState_TASK_STATE_PENDING {
			refer("task/"+name, r.Spec, model.Referrer{App: r.App, Task: r.Id})
		}
	case *model.Run:
		refer("run/"+name, r.Spec, model.Referrer{App: r.App, Task: r.Task})
	case *model.Router:
		if r.Proxy {
			sorted.Update(&x.proxiesByCell, r.Name+"\x00"+name, r, sign)
		}
	}
}

func referenceKey(r model.Reference) string { return r.App + "\x00" + r.Port + "\x00" }

// Referrers lists the specs that contain a reference, whether or not anything runs them.
func (s *Snapshot) Referrers(r model.Reference) iter.Seq[model.Referrer] {
	return sorted.Under(&s.index.references.referrers, referenceKey(r))
}

// References lists the references of a revision's spec. The caller must not change them.
func (s *Snapshot) References(app string, revision int32) []model.Reference {
	references, _ := s.index.references.byRevision.Get(Numbered(app, revision))
	return references
}

// ReferencesOf lists the references of each of an app's revisions that has any.
func (s *Snapshot) ReferencesOf(app string) iter.Seq[[]model.Reference] {
	return sorted.Under(&s.index.references.byRevision, app+"/")
}

// InternalEndpoints lists the endpoints that references to an app lead to.
func (s *Snapshot) InternalEndpoints(app string) iter.Seq[*model.Endpoint] {
	return endpoints.List(s, endpointPrefix(app, model.EndpointKind_ENDPOINT_KIND_INTERNAL))
}

// ProxiesOn lists a cell's proxies. It has several only in an upgrade.
func (s *Snapshot) ProxiesOn(cell string) iter.Seq[*model.Router] {
	return sorted.Under(&s.index.references.proxiesByCell, cell+"\x00")
}
