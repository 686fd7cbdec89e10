#include "kernels/core/vector-inl.h"

namespace ferrule::kernels::FERRULE_ISA {

void add_binary_f32_kernels(KernelTable& table);
void add_binary_q8_kernels(KernelTable& table);
void add_convert_kernels(KernelTable& table);
void add_depthwise_kernels(KernelTable& table);
void add_dynamic_range_kernels(KernelTable& table);
void add_gemm_f32_kernels(KernelTable& table);
void add_gemm_q8_kernels(KernelTable& table);
void add_pool_kernels(KernelTable& table);
void add_resize_kernels(KernelTable& table);
void add_row_kernels(KernelTable& table);
void add_sequence_kernels(KernelTable& table);
void add_unary_f32_kernels(KernelTable& table);
void add_winograd_kernels(KernelTable& table);

void add_all_kernels(KernelTable& table) {
  table.lanes = kLanes;
  add_binary_f32_kernels(table);
  add_binary_q8_kernels(table);
  add_convert_kernels(table);
  add_depthwise_kernels(table);
  add_dynamic_range_kernels(table);
  add_gemm_f32_kernels(table);
  add_gemm_q8_kernels(table);
  add_pool_kernels(table);
  add_resize_kernels(table);
  add_row_kernels(table);
  add_sequence_kernels(table);
  add_unary_f32_kernels(table);
  add_winograd_kernels(table);
}

}  // namespace ferrule::kernels::FERRULE_ISA
