// Package kinds is the registry of the Kubernetes documents that belay reads.
//
// Each operator's kind is whole in a folder of its own. The package there reads the document, describes it for editors
// and compiles it to a StatefulApp, and is pure. Its package node has the commands that the members run on their cells.
// To add a kind, add such a folder and its line below. The server knows no kind: it sees only what they compile to.
package kinds

import (
	"github.com/belay-run/belay/internal/kinds/kube"
	"github.com/belay-run/belay/internal/kinds/rabbitmq"
	rabbitmqnode "github.com/belay-run/belay/internal/kinds/rabbitmq/node"
	"github.com/belay-run/belay/internal/kinds/solr"
	solrnode "github.com/belay-run/belay/internal/kinds/solr/node"
)

// All has every kind.
var All = kube.Kinds{
	kube.ConfigMap,
	kube.Secret,
	rabbitmq.Kind.WithMain(rabbitmqnode.Main),
	solr.Kind.WithMain(solrnode.Main),
}
