#include "cohort/advantage/grpo.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/interop/dlpack.hpp"
#include "cohort/interop/eigen.hpp"

void fill_column(const DLTensor& rewards, const Eigen::VectorXi& groups, Eigen::MatrixXf& table) {
  cohort::Serial serial;
  cohort::advantages(serial, cohort::Grpo{}, cohort::view_as<const float>(rewards),
                     cohort::view(groups), cohort::view(table.col(0)));
}
