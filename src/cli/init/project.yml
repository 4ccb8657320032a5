# The axes of every scenario that does not name its own. In CI, --set puts the checkout's build in
# the place of the provider's releases.
matrix:
  image: ubuntu
  terraform: latest
  @ADDRESS@: latest
