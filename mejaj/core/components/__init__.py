"""What recipes can name: featurizers, transforms, networks and corpora, built in or from plug-ins."""
