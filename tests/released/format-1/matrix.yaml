profile: stand-in
matrix:
  image: ubuntu
  terraform: 1.9.8
limits: { memory: 2 GiB }
grants:
  hosts: ["store.example=http://127.0.0.1:9"]
