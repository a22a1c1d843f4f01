"""Why a pod gets the node that it gets: gathering the facts, and printing them."""
