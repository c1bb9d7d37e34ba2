# Two Solr nodes and one ZooKeeper, small enough for a laptop. See docs/guides/solr.md.
apiVersion: solr.apache.org/v1beta1
kind: SolrCloud
metadata:
  name: search
spec:
  replicas: 2
  solrJavaMem: -Xms256m -Xmx512m
  dataStorage:
    persistent: {reclaimPolicy: Retain}
  zookeeperRef:
    provided: {replicas: 1}
  solrAddressability:
    external: {method: Ingress, domainName: localhost}
