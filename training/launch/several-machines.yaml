# On each machine, pass --machine_rank and --main_process_ip to `accelerate launch`.
# num_processes counts the GPUs of all machines. All must see the same data and the same --out folder.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
main_process_port: 29500
mixed_precision: bf16
num_machines: 2
num_processes: 4
rdzv_backend: static
same_network: true
use_cpu: false
