! Other numeric shapes, which no threshold was tuned on.
subroutine eliminate(a, n)
  integer :: n, i, j, k
  real(8) :: a(n, n)
  do k = 1, n
    do j = k + 1, n
      do i = k + 1, n
        a(i, j) = a(i, j) - a(i, k) * a(k, j) / a(k, k)
      end do
    end do
  end do
end subroutine
subroutine diffuse(t, s, nx, ny, nz)
  integer :: nx, ny, nz, i, j, k
  real :: t(0:nx, 0:ny, 0:nz), s(0:nx, 0:ny, 0:nz)
  do k = 1, nz
    do j = 1, ny
      do i = 1, nx
        s(i, j, k) = t(i - 1, j, k) + t(i, j - 1, k) + t(i, j, k - 1)
      end do
    end do
  end do
end subroutine
subroutine rotate(z, w, n)
  integer :: n, i
  complex(8) :: z(n), w
  do i = 1, n
    z(i) = z(i) * w
  end do
end subroutine
subroutine clip(a, limit)
  real :: a(:, :, :), limit
  where (a > limit) a = limit
end subroutine
subroutine distances(p, d, n)
  integer :: n, i, j
  real(8) :: p(3, n), d(n, n)
  do j = 1, n
    do i = 1, n
      d(i, j) = sum((p(:, i) - p(:, j))**2)
    end do
  end do
end subroutine
subroutine tally(bins, counts, n, m)
  integer :: n, m, i, bins(n), counts(m)
  do i = 1, n
    counts(bins(i)) = counts(bins(i)) + 1
  end do
end subroutine
subroutine sweep(a, b, c, x, n)
  integer :: n, i
  real(8) :: a(n), b(n), c(n), x(n)
  do i = 2, n
    b(i) = b(i) - a(i) * c(i - 1) / b(i - 1)
    x(i) = x(i) - a(i) * x(i - 1)
  end do
end subroutine
subroutine column_means(a, means)
  real(8) :: a(:, :), means(:)
  integer :: j
  do j = 1, size(a, 2)
    means(j) = sum(a(:, j)) / size(a, 1)
  end do
end subroutine
